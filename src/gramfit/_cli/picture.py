"""`gramfit fit --plot`: the fit and its residuals, on a sample that is drawn while the rows go by."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import plot
from .._atomic import replacing
from .._core.data.equality import as_level
from .._sizes import SIZES

if TYPE_CHECKING:
    from .._sources.files.pieces import Piece


def picture_format(path: str) -> str:
    """The format that a file's suffix asks for, or PNG if it has none. One that matplotlib cannot write is refused."""
    from matplotlib.backend_bases import FigureCanvasBase

    suffix = Path(path).suffix[1:].lower() or "png"
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot cannot write a .{suffix} file. Use .png, .svg or .pdf.")
    return suffix


class Picture:
    """A picture of a random sample of the rows: each draws a random key, and those with the least keys are kept."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._format = picture_format(path)
        self._random = np.random.default_rng(0)
        self._keys = np.zeros(0)
        self._columns: dict[str, np.ndarray] = {}

    def add(self, piece: "Piece") -> None:
        roles, keys = piece.roles, self._random.random(piece.n_rows)
        is_wanted = keys < (self._keys.max() if len(self._keys) == SIZES.plotted_rows else 1)
        if roles.weight is not None:
            is_wanted &= piece.numbers(roles.weight) != 0
        rows = np.flatnonzero(is_wanted)
        rows = rows[np.argsort(keys[rows])[: SIZES.plotted_rows]]
        keys = np.concatenate([self._keys, keys[rows]])
        kept = np.argsort(keys)[: SIZES.plotted_rows]
        self._keys = keys[kept]
        for name, is_labels in roles.used.items():
            if is_labels:
                values = np.array([str(as_level(cell)) for cell in piece.columns[name].take(rows).to_pylist()], object)
            else:
                values = piece.numbers(name)[rows]
            self._columns[name] = np.concatenate([self._columns.get(name, values[:0]), values])[kept]

    def draw(self, model: Any) -> None:
        import pyarrow as pa  # not at the top, since the demo does without it
        from matplotlib.figure import Figure

        inputs = model.feature_names_in_
        [target] = model._fitted.solution.targets.names
        X = pa.table({name: self._columns[name] for name in inputs})
        y = self._columns[target]
        figure = Figure(figsize=(11, 4.5), layout="constrained")  # not pyplot's, which may look for a display
        left, right = figure.subplots(1, 2)
        if len(inputs) == 1 and self._columns[inputs[0]].dtype == object:  # labels make no axis to draw a curve on
            left.remove()
            right.set_subplotspec(figure.add_gridspec()[0])
        else:
            plot.fit(model, X, y, ax=left)
        plot.residuals(model, X, y, ax=right)
        if len(y) < model.moments_.n_samples:
            figure.suptitle(f"A random sample of {len(y):,} of the {model.moments_.n_samples:,} rows")
        with replacing(self._path) as temporary:
            figure.savefig(temporary, format=self._format, dpi=130)
