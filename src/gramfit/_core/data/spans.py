"""Where parts lie when they are laid end to end."""

import itertools
from collections.abc import Iterable


def spans(sizes: Iterable[int], first: int = 0) -> list[slice]:
    """The slice of each of some parts of these sizes, of which the first starts at `first`."""
    return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=first))))
