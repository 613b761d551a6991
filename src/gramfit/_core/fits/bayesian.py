"""Bayesian regression: ridge at the precisions that maximise the evidence, with its posterior."""

import dataclasses
import functools
from typing import Any

from ..._immutable import immutable
from ..passes.gram import Gram
from ..passes.rows import Reread
from ..solve.evidence import Precisions, maximize_evidence
from ..solve.fit import Deferred, Fit
from ..solve.penalty import Penalty
from ..solve.posterior import DensePosterior
from ..solve.spectrum import Spectrum, spectrum_of
from .accuracy import Accumulator
from .problem import GramProblem
from .ridge import RidgeProblem


@immutable
class BayesianProblem(GramProblem):
    fit_intercept: bool
    penalty: Penalty
    prior_precision: float | None  # a precision that is None is learned
    noise_precision: float | None

    n_grams = 9  # the SVD of the factor takes most of them

    def precisions(self, spectrum: Spectrum, weight: float, n_samples: int) -> Precisions:
        return maximize_evidence(spectrum, weight, n_samples, self.prior_precision, self.noise_precision)

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        # The evidence needs the residual, as least squares does; but the prior keeps few rows from being singular.
        return accumulator.solve(self.solve, None if accumulator.has_few_rows else 0.0)

    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        gram.expansion.require_room_for_moments(self.n_grams)
        if self.prior_precision is None or self.noise_precision is None or self.penalty.blocks:
            precisions = self._learn(gram)
        else:  # the evidence then decides nothing, and takes longer than a small fit
            log_evidence = Deferred(functools.partial(self._log_evidence, gram), is_number=True)
            precisions = Precisions(float(self.prior_precision), float(self.noise_precision), log_evidence)
        equations = RidgeProblem(self.fit_intercept, self.penalty, precisions.alpha).equations(gram)
        residual_error = equations.quality(residual=True, is_last=reread is None).residual  # the evidence has it
        equations.improve(reread if equations.gram is gram else None)
        quality = dataclasses.replace(equations.quality(), residual=residual_error)
        posterior = DensePosterior.of(*equations.covariance_roots())
        return Fit(equations.solution(), gram, quality, precisions.results(), posterior)

    def _learn(self, gram: Gram) -> Precisions:
        whole = gram.as_whole_rows() if self.noise_precision is None else gram
        return self.precisions(spectrum_of(whole, self.fit_intercept, self.penalty), whole.weight, gram.n_samples)

    def _log_evidence(self, gram: Gram) -> Any:
        return self._learn(gram).log_evidence
