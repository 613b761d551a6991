"""A kernel's life in a process: at the first call, find its object code or compile it, and load it."""

import contextlib
import functools
import logging  # noqa: F401  # compiling needs its lock, so its fork hook must be older than ours, and so run later
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from . import store
from .signature import Signature, misfit, signatures_of
from .target import LEVEL

KERNELS: list["Kernel"] = []

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child would inherit the locks of a compiler that no thread of its own runs
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@functools.cache
def _announce() -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # standard error may be absent or closed
        if sys.stderr.isatty():
            print("gramfit: compiling kernels for this CPU, once. `gramfit warm` compiles them all.", file=sys.stderr)


@contextlib.contextmanager
def _holding_interrupts() -> Iterator[None]:
    """Ctrl-C waits for the block. It would leave Numba half imported, and every later compilation would fail."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    held: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if held:
            signal.raise_signal(signal.SIGINT)


class Kernel:
    """`entry` runs it. Each loaded variant passes arguments that are not its own to the one before, then to Python."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self.entry: Callable[..., Any] = self._load_and_call
        self.loaded: dict[int, Callable[..., Any]] = {}
        # Now, since by the first call the files may no longer be what was imported.
        self._fingerprint = store.fingerprint(function.__globals__.get("__file__", ""))
        KERNELS.append(self)

    @functools.cached_property
    def signatures(self) -> list[Signature]:
        return signatures_of(self.function)

    def symbol(self, variant: int) -> str:
        """The name of a variant's file, and of the one symbol that it defines."""
        return f"{self.name}.{variant}.{self._fingerprint or id(self)}"

    def object_code(self, variant: int) -> bytes:
        symbol = self.symbol(variant)
        with _lock:
            code = store.read(symbol) if self._fingerprint else None
            if code is None:
                _announce()
                with _holding_interrupts():
                    from .compiler import compile_kernel

                    code = compile_kernel(self.function, self.signatures[variant], symbol)
                    if self._fingerprint:
                        store.keep(symbol, code)
        return code

    def _load_and_call(self, *arguments: Any) -> Any:
        reasons = [misfit(signature.arguments, arguments, self.function.__name__) for signature in self.signatures]
        if None not in reasons:
            raise TypeError(" Or: ".join(dict.fromkeys(map(str, reasons))))
        if not LEVEL.is_runnable:
            raise RuntimeError(f"GRAMFIT_CPU is {LEVEL.name!r}, which this CPU cannot run.")
        variant = reasons.index(None)
        with _lock:
            if variant not in self.loaded:
                from .loader import load

                self.loaded[variant] = self.entry = load(self.object_code(variant), self.symbol(variant), self.entry)
        return self.loaded[variant](*arguments)
