"""How much is worked on at a time. These sizes decide speed and memory. Only those of samples change a result.

They lie in one place so that a test can make small data cross every boundary, and a benchmark can try other values.
"""

import contextlib
import dataclasses
from collections.abc import Iterator

from ._machine import IS_ZEN


@dataclasses.dataclass(slots=True)
class Sizes:
    batch_cells: int = 2**22  # read from a file at once: 32 MB of doubles, for about a millisecond of Python
    keyed_cells: int = 5 * 2**20  # sorted by their keys at once
    chunk_work: float = 4e6  # handing less to another thread costs more than it saves
    task_work: float = 3e9  # a kernel returns to Python after this much, for Ctrl-C
    prefetches_to_l1: bool = IS_ZEN  # Zen 5 then reads memory a tenth faster, where Ice Lake gains nothing
    densified_cells: int = 2**21  # of a sparse matrix, made dense at once
    sparse_entries: int = 2**19  # of a sparse matrix, summed at once
    stripe_cells: int = 2**11  # 16 kB of a sparse Gram. Less reads the rows more often, and more leaves the cache
    crowded_share: float = 0.4  # of stored cells, above which a matrix is read as dense: a scattered product costs ten
    float64_band_rows: int = 2**15  # fewer rows of indicators or splines cost little in double-double
    record_share: float = 1 / 8  # quads of their float64 sums for each row: more cost more to merge than they save
    ranked_values: int = 2**23  # of a column, kept for its quantiles: 64 MB. Beyond them, knots come from a sample
    plotted_rows: int = 20_000  # of files, kept as a random sample for the command's picture
    demo_rows: int = 4_000_000  # in the demo's race with NumPy
    quiet_seconds: float = 0.25  # before the first line of progress, and between lines


SIZES = Sizes()


@contextlib.contextmanager
def resized(**changes: float) -> Iterator[None]:
    """Use other sizes within the block, on every thread."""
    before = {name: getattr(SIZES, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(SIZES, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(SIZES, name, value)
