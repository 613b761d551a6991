"""`SmoothBlock`: one smooth among an expansion's design columns, and the functions that it may take."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..basis.expansion import Expansion
from ..basis.terms import Indicators, Term
from ..basis.terms.base import spans_of
from ..basis.terms.computed import Comparison
from ..basis.terms.product import Product
from ..basis.terms.smooth import SmoothMargin, is_smooth
from ..passes.gram import Gram
from .cubic import cubic_basis


@dataclass(frozen=True, eq=False)
class SmoothBlock:
    """The tensor product of some margins, for one level or one number of any `by`."""

    name: str
    margins: tuple[SmoothMargin, ...]
    columns: np.ndarray  # its design columns, with the last margin running fastest
    is_centered: bool  # not if a number multiplies it

    def _means(self, gram: Gram, margins: tuple[SmoothMargin, ...]) -> np.ndarray:
        """The mean of the products of some margins' B-splines over all the rows, whatever their `by`."""
        closure = gram.layout.closure
        parts = (margin.atoms(closure.leaves.index) for margin in margins)
        return gram.mean.rounded[[closure.column_of[tuple(sorted(sum(own, ())))] for own in itertools.product(*parts)]]

    def functions(self, gram: Gram) -> tuple[np.ndarray, np.ndarray]:
        """Its functions as combinations of its columns, and `(margins, functions)` the diagonal of each penalty.

        A smooth that is centred loses the constant, and its other functions lose their means, which costs no penalty.
        """
        bases = [cubic_basis(own, self._means(gram, (own,)) if own.is_centered else None) for own in self.margins]
        functions = functools.reduce(np.kron, (basis.coefficients for basis in bases))
        penalties = np.array(np.meshgrid(*(basis.penalty for basis in bases), indexing="ij")).reshape(len(bases), -1)
        if not self.is_centered or any(margin.is_centered for margin in self.margins):
            return functions, penalties
        return (functions - self._means(gram, self.margins) @ functions)[:, 1:], penalties[:, 1:]


def _products(term: Term) -> Iterator[tuple[tuple[Term, ...], np.ndarray]]:
    """Each product of single leaves in a term, with its positions among the term's, an axis for each leaf."""
    if not isinstance(term, Product):
        yield (term,), np.arange(term.size)
        return
    sizes = [sum(own.size for own in terms) for terms in term.factors]
    table = np.arange(term.size).reshape(sizes, order="F" if term.is_first_fastest else "C")
    choices = [
        [(leaves, span.start + places) for own, span in spans_of(terms) for leaves, places in _products(own)]
        for terms in term.factors
    ]
    for choice in itertools.product(*choices):
        leaves, places = zip(*choice, strict=True)
        yield (
            sum(leaves, ()),
            table[np.ix_(*(own.ravel() for own in places))].reshape(sum((own.shape for own in places), ())),
        )


def _copies(leaf: Term, inputs: tuple[str, ...]) -> list[tuple[int, str]]:
    """The position and the name of each feature of a `by`, as mgcv spells it."""
    names = leaf.names(inputs)
    if isinstance(leaf, Indicators):
        names = [f"{inputs[leaf.columns[0]]}{level}" for level in leaf.levels]
    return [(position, name) for position, name in enumerate(names) if position not in leaf.dropped]


def smooth_blocks(expansion: Expansion) -> list[SmoothBlock]:
    """The expansion's smooths, in its order."""
    blocks, inputs = [], expansion.column_labels
    for term, span in expansion.term_spans:
        for leaves, places in _products(term) if is_smooth(term) else ():
            margins = tuple(leaf for leaf in leaves if isinstance(leaf, SmoothMargin))
            others = [k for k, leaf in enumerate(leaves) if not isinstance(leaf, SmoothMargin)]
            if not margins:
                continue
            kind = "ti" if margins[0].is_centered else "te" if margins[1:] else "s"
            title = f"{kind}({','.join(margin.subject_among(inputs) for margin in margins)})"
            is_centered = all(isinstance(leaves[k], Indicators | Comparison) for k in others)
            by_copy = np.moveaxis(places, others, range(len(others)))
            for copy in itertools.product(*(_copies(leaves[k], inputs) for k in others)):
                columns = span.start + by_copy[tuple(position for position, _ in copy)].ravel()
                blocks.append(
                    SmoothBlock(":".join([title, *(name for _, name in copy)]), margins, columns, is_centered)
                )
    names = [block.name for block in blocks]
    if len(set(names)) < len(names):
        raise ValueError(f"The model has the smooth {max(names, key=names.count)} twice.")
    return blocks
