"""A short wait without the GIL. To wake a sleeping thread can take as long as a pass over data that is in cache."""

from typing import Any

from .codegen.arrays import Ints1
from .codegen.jit import kernel
from .codegen.simd import next_task
from .codegen.trace import Value, builder, ir, traced
from .native.target import ARCHITECTURE

STOPPED = 2**62  # a counter from here on gives no more tasks
_PAUSES = {"x86-64": "pause", "arm64": "isb"}  # each takes some tens of nanoseconds, and spares the core's other thread


@traced
def _read_after_pause(word: Any) -> Any:
    builder().asm(ir.FunctionType(ir.VoidType(), []), _PAUSES.get(ARCHITECTURE, ""), "", [], side_effect=True)
    return Value(builder().load_atomic(word.pointer(0), "monotonic", 8))


@kernel
def spin(raised: Ints1, watched: Ints1, most_pauses: int) -> None:
    """Add 1 to one counter, and wait a while for another to be above 0 and not `STOPPED`."""
    next_task(raised)
    for _ in range(most_pauses):
        if 0 < _read_after_pause(watched) < STOPPED:
            break
