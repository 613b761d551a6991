"""`GroupMoments`."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core.data.labels import objects_of
from ..._core.data.missing import is_missing
from ..._core.many.groups import fit_grams
from ..._core.many.keyed import KeyedGrams
from ..._core.many.pooling import fit_pooled
from ..._core.many.shape import Method
from ..._errors import Message, Option
from ..._storage import Stored, save_record
from ..._storage.groups import keyed_record, keys_record, read_keyed, read_keys
from .. import checks
from ..alike import warn_of_alike_keys, warn_of_alike_levels
from ..moments import Moments
from . import method_of, require_one_target
from .groups import GroupFits


class GroupMoments:
    """The moments of each key's rows, in memory that follows the keys. They are immutable.

    Make them with `accumulate` or `scan` and `groups=`. `g + h` and `sum(parts)` join their rows, keys and levels.
    `g[key]` is one key's `Moments`; `len`, `in` and iteration go by the keys.
    """

    def __init__(self, keyed: KeyedGrams) -> None:
        if not isinstance(keyed, KeyedGrams):
            raise TypeError("GroupMoments are made by gramfit.accumulate, gramfit.scan or gramfit.load.")
        self._keyed = keyed

    @property
    def groups(self) -> np.ndarray:
        """The keys, sorted. Those of several columns are tuples."""
        return self._keyed.keys.array.copy()

    @property
    def n_samples(self) -> np.ndarray:
        """Each key's number of rows with weight."""
        return self._keyed.n_samples.copy()

    @property
    def feature_names(self) -> list[str]:
        """The names of the basis's features."""
        return self._keyed.expansion.feature_names

    def total(self) -> Moments:
        """Join all the keys.

        Returns
        -------
        Moments
            Those of all the rows.
        """
        return Moments(self._keyed.total())

    def decay(self, factor: float) -> "GroupMoments":
        """Make the rows so far count less, as `Moments.decay` does.

        Parameters
        ----------
        factor : float
            From 0 to 1.

        Returns
        -------
        GroupMoments
            The moments with the new weights, without any key of which nothing is left.
        """
        checks.number("factor", factor, most=1)
        return GroupMoments(self._keyed.decayed(float(factor)))

    def fit(
        self,
        alpha: float = 0.0,
        *,
        fit_intercept: bool = True,
        singular: str = "nan",
        weights: str = "precision",
        pool: bool | str = False,
        n_threads: int | None = None,
    ) -> GroupFits:
        """Fit a regression for each key.

        Parameters
        ----------
        alpha, fit_intercept, singular, weights, pool, n_threads : optional
            As in `fit_groups`.

        Returns
        -------
        GroupFits
            What `fit_groups` gives for all the rows.
        """
        return self._fit(method_of(alpha, fit_intercept, singular, weights, n_threads, pool), n_threads)

    def _fit(self, method: Method, n_threads: int | None) -> GroupFits:
        keyed = self._keyed
        require_one_target(keyed.targets)
        if not len(self):
            raise ValueError("These moments hold no rows.")
        table = fit_pooled(keyed, method) if method.pool else fit_grams(keyed, method, n_threads)
        return GroupFits._of(keyed.keys, table, keyed)._checked()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the keys' moments to one file that `gramfit.load` reads, in this release and every later one.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is complete.
        """
        keyed = self._keyed
        record = {"keys": keys_record(keyed.keys), "group_moments": keyed_record(keyed)}
        save_record(path, "GroupMoments", keyed.expansion, keyed.targets, record)

    @staticmethod
    def _restored(stored: Stored) -> "GroupMoments":
        keys = read_keys(stored.fields.part("keys"))
        return GroupMoments(read_keyed(stored.fields.part("group_moments"), stored.expansion, stored.targets, keys))

    def _place(self, key: Any) -> int:
        """The position of a key, or -1 if it has no moments."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) != self._keyed.keys.width or any(map(is_missing, parts)):
            return -1
        columns = [np.array([part]) if isinstance(part, np.generic) else objects_of([part]) for part in parts]
        return int(self._keyed.keys.find(columns)[0])

    def __getitem__(self, key: Any) -> Moments:
        if (place := self._place(key)) < 0:
            raise KeyError(key)
        return Moments(self._keyed.taken(np.array([place])).total())

    def __contains__(self, key: Any) -> bool:
        return self._place(key) >= 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self._keyed.keys)

    def __add__(self, other: "GroupMoments") -> "GroupMoments":
        if not isinstance(other, GroupMoments):
            return NotImplemented
        parts = (self._keyed, other._keyed)
        merged = self._keyed.merged(other._keyed)
        warn_of_alike_levels(merged.expansion, [part.expansion for part in parts])
        warn_of_alike_keys(merged.keys, [part.keys for part in parts])
        return GroupMoments(merged)

    def __radd__(self, other: int) -> "GroupMoments":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # where sum() starts

    def __repr__(self) -> str:
        sizes = f"{len(self):,} keys, {self._keyed.n_samples.sum():,} rows, {len(self.feature_names):,} features"
        return f"<GroupMoments of {sizes}, {self._keyed.targets.count} target(s)>"


def refuse_beside_groups(folds: int | None, ranges: bool) -> None:
    if folds or ranges:
        raise ValueError(
            Message(Option("groups"), " cannot be combined with ", Option("folds" if folds else "ranges"), ".")
        )
