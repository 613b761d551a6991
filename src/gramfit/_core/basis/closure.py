"""The design columns that products need beside their own.

A change of scaling turns `x z` into a mix of `x z`, `x`, `z` and 1, so every part of a product must be summed too.
Parts that no term has as a feature get hidden columns after the features.
"""

from collections.abc import Iterator

from .terms import Term
from .terms.base import Atoms, Entry, divisors_of


class Closure:
    """The design columns of some terms together with all their parts.

    `atoms` lists each design column's factors among the `leaves`.
    """

    def __init__(self, terms: tuple[Term, ...]) -> None:
        numbers: dict[Term, int] = {}
        self.atoms: list[Atoms] = [()]
        self._formed: list[int] = []  # the design columns that no term fills
        for term in terms:
            first = len(self.atoms)
            self.atoms += term.atoms(lambda leaf: numbers.setdefault(leaf, len(numbers)))
            self._formed += range(first, len(self.atoms)) if term.is_product else ()
        self.leaves = list(numbers)
        self.column_of = {atoms: design_column for design_column, atoms in reversed(list(enumerate(self.atoms)))}
        self.hidden_terms = [leaf for leaf, k in numbers.items() if leaf.size and ((k, 0),) not in self.column_of]
        for leaf in self.hidden_terms:
            for k in range(leaf.size):
                self._add(((numbers[leaf], k),))
        for design_column in list(self._formed):
            for divisor, _, _ in divisors_of(self.atoms[design_column]):
                if divisor not in self.column_of:
                    self._formed.append(self._add(divisor))

    def _add(self, atoms: Atoms) -> int:
        self.column_of[atoms] = len(self.atoms)
        self.atoms.append(atoms)
        return self.column_of[atoms]

    def products(self) -> list[tuple[int, int, int]]:
        """The triples (design column, left factor, right factor), in an order that puts each after its two factors."""
        formed = sorted(
            ((self.atoms[design_column], design_column) for design_column in self._formed),
            key=lambda each: len(each[0]),
        )
        return [
            (design_column, self.column_of[atoms[:1]], self.column_of[atoms[1:]]) for atoms, design_column in formed
        ]

    def scaling_entries(self) -> Iterator[Entry]:
        for design_column in self._formed:
            for divisor, quotient, binomial in divisors_of(self.atoms[design_column]):
                yield (
                    design_column,
                    self.column_of[divisor] if quotient else design_column,
                    self.column_of[quotient],
                    binomial,
                )

    def places_in(self, wider: "Closure", changes: dict[Term, Term], first: int) -> list[int]:
        """Where the design columns from `first` on lie among those of the same terms with more levels."""
        numbers = {leaf: number for number, leaf in enumerate(wider.leaves)}
        news = [changes.get(leaf, leaf) for leaf in self.leaves]
        moves = [(numbers[new], leaf.places_in(new).tolist()) for leaf, new in zip(self.leaves, news, strict=True)]
        return [wider.column_of[tuple(sorted((moves[n][0], moves[n][1][k]) for n, k in a))] for a in self.atoms[first:]]
