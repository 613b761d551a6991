"""Warn of levels and keys that may be one, typed in two ways. Only the caller can tell, so they stay apart."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .._core.basis.expansion import Expansion
from .._errors import listing, warn
from .._sources.files.names import folded_all

if TYPE_CHECKING:
    from .._core.data.levels import Levels


def _warn(name: str, levels: Iterable[Any], parts: Sequence[Iterable[Any]]) -> None:
    """Warn of a column's levels that look alike, unless one of the `parts` already had them together."""
    words = [level for level in dict.fromkeys(levels) if isinstance(level, str)]
    folded = [word.rstrip(".") for word in folded_all(words)]
    if len(set(folded)) == len(words):
        return
    spellings = collections.defaultdict(list)
    for plain, word in zip(folded, words, strict=True):
        spellings[plain].append(word)
    known = list(map(set, parts))
    alike = [own for own in spellings.values() if len(own) > 1 and not any(part.issuperset(own) for part in known)]
    if alike:
        shown = listing([" and ".join(map(ascii, sorted(own))) for own in alike], 5)
        warn(f"Column {name!r} has levels that look alike, and each is kept: {shown}.", UserWarning)


def warn_of_alike_levels(expansion: Expansion, parts: Sequence[Expansion] = ()) -> None:
    """Warn of the levels of an expansion, or only of those that first meet now that its `parts` are merged."""
    columns = set[int]()
    for position, term in enumerate(expansion.indicators):
        earlier = [part.indicators[position].levels for part in parts]
        if term.columns[0] not in columns and all(len(own) < term.size for own in earlier):
            columns.add(term.columns[0])
            _warn(expansion.column_labels[term.columns[0]], term.levels, earlier)


def warn_of_alike_keys(keys: Levels, parts: Sequence[Levels] = ()) -> None:
    """Warn of keys that look alike, or only of those that first meet now that their `parts` are merged."""
    for position, column in enumerate(keys.columns):
        if column.dtype.kind in "OU" and all(len(part) < len(keys) for part in parts):
            name = keys.names[position] if keys.names else "groups"
            _warn(name, column.tolist(), [part.columns[position].tolist() for part in parts])
