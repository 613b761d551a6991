"""`Ordered`: columns made orthogonal in the order given, from their Gram. So it is the later of two alike that goes."""

from collections.abc import Sequence

import numpy as np

from ..data.pair import Pair

_ROUNDING = 2e-15  # of a column's spread: below it, double-double sums do not tell what is left from nothing


class Ordered:
    """Row k of `vectors` combines the columns into what the earlier ones leave of column `kept[k]`.

    `floors` is the norm of each column's rounding in the input. A column that keeps no more than that is left out.
    `norms` are those of the sums that the Gram was made from, if they are not its own.
    """

    def __init__(self, gram: Pair, floors: np.ndarray, columns: Sequence[int], norms: np.ndarray | None = None) -> None:
        size, self.kept, self.dropped = gram.shape[0], list[int](), list[int]()
        self.gram, self._norms = gram, np.sqrt(np.maximum(gram.rounded.diagonal(), 0)) if norms is None else norms
        self._floors = floors + _ROUNDING * self._norms
        # The images are `gram @ vector / square`, as columns: a row of them holds a column's slopes on the vectors.
        self._vectors, self._images = Pair.zeros(len(columns), size), Pair.zeros(size, len(columns))
        squares = Pair.zeros(len(columns))
        for column in columns:
            vector, image, square = self._rest(column)
            if square.rounded[0] > self._floor(vector):
                place = len(self.kept)
                self._vectors[place], self._images[:, place], squares[place] = vector[0], image[0] / square, square[0]
                self.kept.append(column)
            else:
                self.dropped.append(column)
        self.vectors, self.squares = self._vectors[: len(self.kept)], squares[: len(self.kept)]

    def _rest(self, column: int) -> tuple[Pair, Pair, Pair]:
        vector = -(self._images[column : column + 1] @ self._vectors)
        vector[0, column] = vector[0, column] + 1.0
        image = vector @ self.gram
        return vector, image, (image @ vector.T)[0]

    def _floor(self, vector: Pair) -> float:
        return float((abs(vector.rounded[0]) * self._floors).sum()) ** 2

    def explains(self, column: int) -> bool:
        vector, _, square = self._rest(column)
        return not square.rounded[0] > self._floor(vector)

    def slopes(self, columns: Sequence[int]) -> Pair:
        """The least-squares fit of each of these columns, as a combination of the kept ones."""
        return self._images[list(columns)] @ self._vectors

    def whitened(self) -> Pair:
        """The vectors at unit length."""
        return self.vectors / np.sqrt(self.squares.rounded)[:, None]

    def margins(self, targets: Sequence[int] = ()) -> np.ndarray:
        """The square norm of an error in each column that is as large as some vector, or some target's residual."""
        vectors, squares = [*self.vectors.rounded], [*self.squares.rounded]
        for vector, _, square in map(self._rest, targets):
            vectors.append(vector.rounded[0])
            squares.append(max(square.rounded[0], self._floor(vector), 1e-300))
        with np.errstate(divide="ignore", over="ignore"):
            shares = np.reshape(squares, (-1, 1)) / np.reshape(vectors, (-1, len(self._norms))) ** 2
        return shares.min(axis=0, initial=np.inf)

    def error(self) -> float:
        """How far the rounding of the Gram may move the standardised coefficients."""
        spans = (abs(self.vectors.rounded) * self._norms).sum(axis=1)
        return float((1e-31 * spans**2 / self.squares.rounded).max(initial=0.0))
