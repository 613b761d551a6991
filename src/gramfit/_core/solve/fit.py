"""`Fit`: what fitting gives."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ..passes.sums import Sums
from .posterior import Posterior
from .solution import Quality, Solution


@dataclass(frozen=True, eq=False)
class Fit:
    """It is complete before a model changes, so a failure changes nothing."""

    solution: Solution
    sums: Sums | None  # None if the rows were fitted without moments
    quality: Quality = field(default_factory=Quality)
    results: dict[str, Any] = field(default_factory=dict)  # the model's own, by their names in a file
    posterior: Posterior | None = None

    def with_results(self, **results: Any) -> "Fit":
        return dataclasses.replace(self, results=self.results | results)

    def sums_for(self, purpose: str) -> Sums:
        if self.sums is None:
            raise ValueError(f"{purpose} needs moments, but this model was fitted to wide data without forming them.")
        return self.sums
