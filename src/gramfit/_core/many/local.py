"""`LocalModels`: the predictions of many small fits."""

from dataclasses import dataclass

import numpy as np

from ..basis.expansion import Expansion
from ..basis.faults import forgiving, overflow, raise_on_bad_value, raise_on_only_nulls
from ..basis.scaling import Scaling
from ..data.block import Block
from ..passes.streaming import design_blocks
from .remainders import split_long_integers


@dataclass(frozen=True, eq=False)
class LocalModels:
    """Linear functions, each about its own anchor."""

    expansion: Expansion
    scaling: Scaling  # (2, width)
    anchors: np.ndarray  # (width - 1, models): every design column but the constant, in the scaling
    factors: np.ndarray  # (size, models)
    level_columns: list[int]  # of the indicators whose levels a model must have seen to predict for them
    has_level: np.ndarray  # (level design columns, models)

    @staticmethod
    def of(expansion: Expansion, scaling: Scaling, level_columns: list[int], table: np.ndarray) -> "LocalModels":
        """The models in a table whose rows are what `Regression.local_model` lists."""
        size = len(scaling) - 1
        table = np.ascontiguousarray(table)  # or `take` would copy it for each piece of the rows
        return LocalModels(
            expansion, scaling, table[:size], table[size : 2 * size], level_columns, table[2 * size :] > 0
        )

    def predict(self, block: Block, models: np.ndarray, *, allows_gaps: bool = False) -> np.ndarray:
        """Each row's prediction by the model given for it. With `allows_gaps`, a bad value gives NaN and no error."""
        expansion, is_unseen = forgiving(self.expansion, block)
        if not allows_gaps:
            raise_on_only_nulls(block, expansion)
        layout = expansion.layout(0)
        inputs = Block(block.inputs, None, None, block.first_row, block.order)
        rows = split_long_integers(layout, inputs, self.scaling.take(slice(-1)))
        long = np.flatnonzero(rows.remainders)
        out, start = np.empty(block.n_rows), 0
        for tile, _ in design_blocks(rows.layout, rows.block, rows.scaling):
            design_columns, own = tile[: layout.size], models[start : start + tile.shape[1]]
            if not allows_gaps and not np.isfinite(design_columns).all():
                raise_on_bad_value(inputs, expansion)
                raise overflow("A feature")
            lacks_level = ((design_columns[self.level_columns] > 0) & ~self.has_level.take(own, axis=1)).any(axis=0)
            anchors = self.anchors.take(own, axis=1)
            design_columns[1:] -= anchors[:-1]
            design_columns[long] += tile[rows.remainders[long]]
            for design_column, left, right in layout.products.tolist():
                design_columns[design_column] = design_columns[left] * design_columns[right]
            values = np.einsum("jk,jk->k", design_columns, self.factors.take(own, axis=1)) + anchors[-1]
            out[start : start + len(own)] = np.where(lacks_level, np.nan, values)
            start += len(own)
        if is_unseen is not None:
            out[is_unseen] = np.nan
        return out / self.scaling.gain[-1]
