"""A factor as a term. A special function, such as `C` or `bs`, makes a term of its own kind.

To add one, write a function from a `Translation` and the call to a `Term`, and list it in `SPECIAL`.
"""

import ast
from collections.abc import Callable, Sequence

import numpy as np

from ..._core.basis.terms import Indicators, Monomials, Term
from ..._core.basis.terms.computed import Comparison, Computed
from ..._core.basis.terms.expression import FIRST_COLUMN, is_boolean
from ..._core.basis.terms.monomials import MOST_DEGREE
from ..._core.basis.terms.periods import Periods
from ..._core.basis.terms.powers import PowerProduct, powers_in
from ..._core.basis.terms.product import Product
from ..._core.basis.terms.splines import MOST_KNOTS, MOST_SPLINE_DEGREE, Splines, are_knots
from ..._core.data.equality import as_level
from ..._core.passes.rows import Rows
from ..._core.survey.column import quantiles_of
from ..._core.syntax.code import name_in
from .factors import Translation, function_name
from .smooths import smooth_term
from .syntax import FormulaFactor


def _reference_in(translation: Translation, contrast: ast.expr) -> ast.expr | None:
    name = name_in(contrast.func if isinstance(contrast, ast.Call) else contrast)
    if name not in ("contr.treatment", "Treatment"):
        raise translation.fault("the only contrast is contr.treatment(...), or ref= for short")
    if not isinstance(contrast, ast.Call) or not (contrast.args or contrast.keywords):
        return None
    keyword = "base" if name == "contr.treatment" else "reference"
    return translation.arguments(contrast, keyword)[keyword]


def _categories(translation: Translation, call: ast.Call) -> Term:
    """Indicators of all the levels. The formula decides later whether one is dropped."""
    options = ("contrast", "ref") if function_name(call) == "C" else ()
    given = translation.arguments(call, "x", *options)
    translation.column(given["x"])
    reference = _reference_in(translation, given["contrast"]) if "contrast" in given else None
    if reference is not None and "ref" in given:
        raise translation.fault("it names a reference level twice")
    level = as_level(translation.literal(given.get("ref", reference), str, int, float, bool))
    return Indicators((translation.columns[0],), (), False, level, label=translation.label)


def _periods(translation: Translation, call: ast.Call) -> Term:
    """fixest's `i`: indicators without the levels `ref`, times a number if one is given."""
    given = translation.arguments(call, "x", "var", "ref")
    translation.column(given["x"])
    references = translation.literal(given.get("ref"), str, int, float, bool, list, tuple, default=[])
    references = references if isinstance(references, list | tuple) else [references]
    if not all(isinstance(level, str | int | float) for level in references):
        raise translation.fault("ref must be a level, or a list of levels")
    left_out = tuple(level for level in map(as_level, references) if level is not None)
    periods = Periods((translation.columns[0],), (), label=translation.label, left_out=left_out)
    if "var" not in given:
        return periods
    expression = translation.expression(given["var"])
    label = name_in(given["var"]) or ast.unparse(given["var"])
    if expression[0] == "column":
        return Product(
            ((periods,), (Monomials((translation.columns[expression[1]],), label=label),)), True, translation.label
        )
    return Product(((periods,), (Computed(translation.columns, expression, label),)), True, translation.label)


def _polynomial(translation: Translation, call: ast.Call) -> Term:
    given = translation.arguments(call, "x", "degree", "raw")
    if not translation.literal(given.get("raw"), bool):
        problem = "orthogonal polynomials are not offered. Add raw=True, which gives the same predictions"
        raise translation.fault(problem)
    translation.column(given["x"])
    degree = translation.count(given, "degree", 1, 1, MOST_DEGREE)
    return Monomials(translation.columns, degree, True, translation.label, True)


def _splines(translation: Translation, call: ast.Call) -> Term:
    given = translation.arguments(call, "x", "df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound")
    source = translation.computed(translation.expression(given["x"]))
    degree = translation.count(given, "degree", 3, 0, MOST_SPLINE_DEGREE)
    is_whole = translation.literal(given.get("include_intercept"), bool, default=False)
    inner = translation.literal(given.get("knots"), list, tuple)
    if inner is not None and not all(type(knot) in (int, float) for knot in inner):
        raise translation.fault("knots must be numbers")
    least = degree + is_whole + len(inner or ())
    n_inner = translation.count(given, "df", least, max(least, 1), MOST_KNOTS if inner is None else least) - least
    ends = [translation.literal(given.get(name), int, float) for name in ("lower_bound", "upper_bound")]
    knots = np.arange(n_inner + 2.0)
    if translation.rows is not None:
        if n_inner or None in ends:
            knots = quantiles_of(translation.rows, source, n_inner + 2)
        low, high = (knots[-k] if end is None else end for k, end in enumerate(ends))
        knots = np.array([low, *sorted(inner or knots[1:-1]), high], np.float64)
        if not are_knots(knots):
            raise translation.fault(f"its knots must lie between two different ends, which are {low:g} and {high:g}")
    return Splines(source.columns, source.expression, source.label, tuple(knots.tolist()), degree, not is_whole)


SPECIAL: dict[str, Callable[[Translation, ast.Call], Term]] = {
    "C": _categories,
    "factor": _categories,
    "as.factor": _categories,
    "i": _periods,
    "s": smooth_term,
    "te": smooth_term,
    "ti": smooth_term,
    "poly": _polynomial,
    "bs": _splines,
}


def term_of(factor: FormulaFactor, names: Sequence[str], rows: Rows | None) -> Term:
    """The factor's term over the columns `names`, with what it learns from `rows` if there are any."""
    translation, code = Translation(factor, names, rows, list(SPECIAL)), factor.code
    if code is None:
        translation.named(str(factor.column))
        return Monomials(translation.columns, label=factor.text)
    try:
        if isinstance(code, ast.Call) and function_name(code) in SPECIAL:
            return SPECIAL[function_name(code)](translation, code)
        expression = translation.expression(code)
    except RecursionError:
        raise translation.fault("it is nested too deeply") from None
    if expression == FIRST_COLUMN:
        return Monomials(translation.columns, label=factor.text)
    if is_boolean(expression):
        return Comparison(translation.columns, expression, factor.text)
    if powers_in(expression):
        return PowerProduct(translation.columns, expression, factor.text)
    return translation.computed(expression)
