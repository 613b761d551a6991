"""`MixedPredictor`: predictions from smooths, parametric terms and random effects, with their errors."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..data.labels import Labels
from ..data.levels import Levels
from ..ols.predictor import Predictor
from ..passes import streaming

_CELLS = 2**20  # of whitened rows, at a time


@dataclass(frozen=True, eq=False)
class LevelPosterior:
    """The effects of one random factor, on its whitened `columns`, in the target's units.

    Each array by level has a first entry for a level that was not seen, whose effects are 0 and have their prior.
    """

    levels: Levels
    names: tuple[str, ...]
    columns: np.ndarray  # (width, design columns)
    whitening: np.ndarray  # takes effects on those columns to effects on the caller's
    effects: np.ndarray  # (1 + levels, width)
    covariances: np.ndarray  # (1 + levels, width, width), given the other coefficients
    responses: np.ndarray  # (1 + levels, width, rank): how the effects move with the whitened coefficients


@dataclass(frozen=True, eq=False)
class MixedPredictor(Predictor):
    """`whitening` is here a root of the coefficients' covariance, in the target's units."""

    random: Sequence[LevelPosterior] = ()

    @property
    def _levels(self) -> list[Levels]:
        return [own.levels for own in self.random]

    def without_effects(self) -> "MixedPredictor":
        return dataclasses.replace(self, random=())

    def places(self, keys: list[np.ndarray | Labels]) -> np.ndarray:
        """`(factors, rows)`: each row's entry in the arrays by level."""
        return 1 + super().places(keys)

    def _combined(self, block: Block, factors: np.ndarray, n_threads: int) -> np.ndarray:
        out = np.empty((len(factors), block.n_rows))
        streaming.predict(self.expansion.layout(0), block, self.scaling, np.array(factors, order="C"), out, n_threads)
        return out

    def at_places(self, block: Block, places: np.ndarray, n_threads: int = 1) -> np.ndarray:
        found = super().at_places(block, places[:0], n_threads)
        for own, entries in zip(self.random, places, strict=False):
            found[0] += np.einsum("kr,rk->r", self._combined(block, own.columns, n_threads), own.effects[entries])
        return found

    def pieces(self, block: Block) -> Iterator[tuple[slice, Block]]:
        """Parts of a block whose `errors` take little memory, and their rows."""
        assert self.whitening is not None
        step = max(1024, _CELLS // (1 + self.whitening.shape[1]))
        for start in range(0, block.n_rows, step):
            yield slice(start, start + step), block[start : start + step]

    def errors(self, block: Block, places: np.ndarray, n_threads: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """How each prediction moves with the whitened coefficients, `(rank, rows)`, and each factor's columns."""
        assert self.whitening is not None
        errors = self._combined(block, self.whitening.T, n_threads)
        columns = [self._combined(block, own.columns, n_threads) for own in self.random]
        for own, values, entries in zip(self.random, columns, places, strict=False):
            errors += np.einsum("kr,rkj->jr", values, own.responses[entries])
        return errors, columns

    def deviations(
        self, block: Block, places: np.ndarray, roots: Sequence[np.ndarray], n_threads: int = 1
    ) -> np.ndarray:
        """The effects of different factors are taken to be independent, given the other coefficients."""
        out = np.empty((len(roots), block.n_rows))
        for rows, piece in self.pieces(block) if roots else ():
            own_places, squares = places[..., rows], 0.0
            errors, columns = self.errors(piece, own_places, n_threads)
            for own, values, entries in zip(self.random, columns, own_places, strict=False):
                squares += np.einsum("kr,rkj,jr->r", values, own.covariances[entries], values)
            out[0, rows] = np.hypot(np.hypot.reduce(errors, axis=0, initial=0.0), np.sqrt(np.maximum(squares, 0.0)))
        return out
