"""`Fit`: what fitting gives."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from ..._immutable import immutable
from ..passes.gram import Gram, Targets
from .posterior import Posterior
from .solution import Quality, Solution


@immutable
class Deferred:
    """A large or costly result that most callers never read. It is made when one does."""

    make: Callable[[], Any]
    is_number: bool = False

    @cached_property
    def value(self) -> Any:
        return self.make()


@immutable
class Fit:
    """A solution with its sums, error bounds and results. A model adopts it whole, so a failure changes nothing."""

    solution: Solution
    gram: Gram | None  # None if the rows were fitted without moments
    quality: Quality = field(default_factory=Quality)
    results: dict[str, Any] = field(default_factory=dict)  # the model's own, by their names in a file
    posterior: Posterior | None = None
    is_brief: bool = False  # it was saved without its moments
    solver: str | None = None  # the name of the one that took the rows; None if moments or a file were given

    def with_results(self, **results: Any) -> "Fit":
        return dataclasses.replace(self, results=self.results | results)

    def by_solver(self, name: str) -> "Fit":
        return Fit(self.solution, self.gram, self.quality, self.results, self.posterior, self.is_brief, name)

    def result(self, key: str) -> Any:
        found = self.results[key]
        return found.value if isinstance(found, Deferred) else found

    def gram_for(self, purpose: str) -> Gram:
        if self.gram is None:
            if self.is_brief:
                raise ValueError(f"{purpose} needs moments, but this model was saved with moments=False.")
            raise ValueError(
                f"{purpose} needs moments, but this model was fitted to wide data without forming them. To keep them, "
                "fit it with fit_moments(gramfit.accumulate(X, y)), or with partial_fit from the start."
            )
        return self.gram

    def brief(self) -> "Fit":
        """What predictions need, and the results that are a number, or one for each target."""
        shapes = (), (self.solution.targets.count,)
        results = {}
        for key, value in self.results.items():
            is_kept = value.is_number if isinstance(value, Deferred) else np.shape(value) in shapes
            results[key] = self.result(key) if is_kept else None
        return dataclasses.replace(self, gram=None, results=results, is_brief=True)


def joined(
    gram: Gram | None, targets: Targets, parts: Iterable[tuple[np.ndarray, Fit]], own: Collection[str] = ()
) -> Fit:
    """One fit from those of the targets at some positions each. The results in `own` have a value for each target."""
    positions, fits = zip(*parts, strict=True)
    order, first = np.argsort(np.concatenate(positions)), fits[0]
    factors, coefficients = (
        np.concatenate([getattr(fit.solution, name) for fit in fits])[order] for name in ("factors", "coefficients")
    )
    solution = dataclasses.replace(first.solution, targets=targets, factors=factors, coefficients=coefficients)
    results = {key: np.concatenate([np.atleast_1d(fit.results[key]) for fit in fits])[order] for key in own}
    return Fit(solution, gram, Quality.worst([fit.quality for fit in fits]), first.results | results)
