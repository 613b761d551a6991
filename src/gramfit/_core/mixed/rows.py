"""`MixedRows`: the residuals and the hat matrix of a fit with random effects."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..analysis.analysis import Analysis, Hat
from ..analysis.residuals import targets
from .fit import MixedSolved
from .predictor import MixedPredictor


@dataclass(frozen=True, eq=False)
class MixedRows:
    """The `RandomEffectRows` of a solved formula. `marginal` is its analysis with the effects at 0."""

    solved: MixedSolved
    predictor: MixedPredictor
    marginal: Analysis

    def residuals(self) -> np.ndarray:
        n_threads = self.solved.rows.n_threads or 1
        predicted = [self.predictor.predict(block, n_threads)[0] for block in self.solved.panel.blocks()]
        return (targets(self.marginal, 0) - np.concatenate(predicted)) * self.marginal.fit.gain

    def hat(self) -> Hat:
        optimum, predictor, point = self.solved.optimum, self.predictor, self.solved.optimum.point
        inverses, names = point.effects_inverse(), predictor.expansion.column_labels
        noise = math.sqrt(optimum.noise_variance) / optimum.model.gain
        design, of_effects = [], []
        for piece in (own for block in self.solved.panel.blocks() for _, own in predictor.pieces(block)):
            places = predictor.places([piece.inputs.column(names.index(name)) for name in predictor.key_names])
            errors, columns = predictor.errors(piece, places, self.solved.rows.n_threads or 1)
            design.append(errors / noise)
            of_effects.append(np.zeros(piece.n_rows))
            for a, b in itertools.combinations_with_replacement(range(len(columns)), 2):
                blocks = point.elimination.blocks(inverses, a, b, places - 1)
                of_effects[-1] += np.einsum("ir,rij,jr->r", columns[a], blocks, columns[b]) * (1 if a == b else 2)
        n_fixed = optimum.model.free.shape[1] + float(point.effective_counts[0].sum())
        return Hat(np.hstack(design), np.concatenate(of_effects), point.misfit, point.model.nu, n_fixed)
