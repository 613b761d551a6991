"""`Dropped`: the features that a formula's fit has left out, and why."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._errors import RankWarning, listing, warn
from ..passes.gram import Gram
from ..solve.combinations import feature_columns
from .design import Design
from .panel import Panel

_ABSORBED = "Dropped, as explained by the absorbed effects"
_COLLINEAR = "Dropped, as explained by earlier features"
_REFERENCE = "Left out as the reference"


def is_absorbed(gram: Gram, column: np.ndarray) -> bool:
    """Whether the effects leave nothing but rounding of a combination of the design columns."""
    slopes = column[1:]
    return bool(slopes @ gram.augmented.rounded[1:, 1:] @ slopes <= (np.abs(slopes) @ gram.input_rounding[1:]) ** 2)


def _has_other_power(gram: Gram, feature: int, dropped: Sequence[int]) -> bool:
    """Whether another power of a feature is kept. Far from 0 those explain it to rounding, reference level or not."""
    expansion, entries = gram.expansion, gram.layout.mixing_entries
    inputs = [set[int](), *(set(term.columns) for term in expansion.terms for _ in range(term.size))]
    own, kept = expansion.design_columns[1 + feature], np.delete(expansion.design_columns[1:], dropped)
    related = np.intersect1d(entries[(entries[:, :2] == own).any(axis=1), :2], kept)  # its divisors and multiples
    return any(inputs[other] == inputs[own] for other in related)


class Dropped:
    """The `features` that the solve of a design's Gram has dropped, by their causes."""

    def __init__(self, gram: Gram, design: Design, features: list[int]) -> None:
        self._causes: dict[str, list[str]] = {_ABSORBED: [], _COLLINEAR: [], _REFERENCE: []}
        names = gram.expansion.feature_names
        for feature, column in zip(features, feature_columns(gram, features)[0].rounded.T, strict=True):
            is_reference = set(design.references.get(feature, ())).difference(features)
            if is_reference and not _has_other_power(gram, feature, features):
                cause = _REFERENCE
            else:
                cause = _ABSORBED if design.is_absorbed and is_absorbed(gram, column) else _COLLINEAR
            self._causes[cause].append(names[feature])
        self.names = tuple(itertools.chain(*self._causes.values()))

    def warn(self) -> None:
        for cause in (_ABSORBED, _COLLINEAR):
            if self._causes[cause]:
                warn(f"{cause}: {listing(self._causes[cause], 5)}.", RankWarning)

    def notes(self, panel: Panel) -> list[str]:
        """The lines under a table that tell of the dropped rows and features."""
        notes = [f"Rows dropped: {panel.losses()}"] if panel.n_dropped else []
        return notes + [f"{cause}: {listing(names, 5)}" for cause, names in self._causes.items() if names]
