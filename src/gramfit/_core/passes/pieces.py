"""A pass whose work on some rows is several kernels and NumPy calls, and whose results must be used in order."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..._tasks import share_steps
from ..._threads import thread_count
from ..data.block import Block

_PIECE_CELLS = 2**19  # enough that the Python between kernels is a small share, and few enough to stay in cache
_LEAST_ROWS = 2**9


def each_piece(
    work: Callable[[Block, slice], tuple[Any, ...]],
    finish: Callable[..., object],
    blocks: Iterable[Block],
    width: int,
    n_threads: int | None,
) -> None:
    """Call `finish(*work(piece, rows))` for every piece of the blocks, where `rows` is its place among all the rows.

    Threads work at once, and take turns to finish in order. The pieces depend only on the `width` of a row, so
    `n_threads` never changes a bit.
    """
    step = max(_LEAST_ROWS, _PIECE_CELLS // width)
    first_row = 0
    turn = threading.Condition()
    n_finished, has_failed = 0, False

    def steps(tasks: Iterator[int]) -> Iterator[None]:
        nonlocal n_finished, has_failed
        try:
            for task in tasks:
                piece, start = block[task * step : (task + 1) * step], first_row + task * step
                result = work(piece, slice(start, start + piece.n_rows))
                with turn:
                    while n_finished < task and not has_failed:
                        turn.wait()
                    if has_failed:
                        return
                    finish(*result)
                    n_finished += 1
                    turn.notify_all()
                del result
                yield
        except BaseException:
            with turn:
                has_failed = True
                turn.notify_all()
            raise

    for block in blocks:
        n_finished = 0
        share_steps(steps, -(-block.n_rows // step), thread_count(n_threads))
        first_row += block.n_rows
