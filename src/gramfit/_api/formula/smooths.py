"""mgcv's `s`, `te` and `ti` as terms."""

import ast
import dataclasses
import math
from typing import Any

import numpy as np

from ..._core.basis.terms import Indicators, Monomials, Term
from ..._core.basis.terms.computed import Computed
from ..._core.basis.terms.expression import FIRST_COLUMN
from ..._core.basis.terms.product import Product
from ..._core.basis.terms.smooth import MOST_SMOOTH_FUNCTIONS, MOST_SMOOTH_KNOTS, SmoothMargin
from ..._core.survey.distinct import distinct_values, learned_margin
from .. import checks
from .factors import Translation, function_name

_MOST_MARGINS = 4
_KEYWORDS = "k", "by", "cyclic", "bs"


def _for_each_margin(translation: Translation, name: str, value: Any, count: int) -> list[Any]:
    is_period = name == "cyclic" and isinstance(value, list | tuple) and all(type(own) in (int, float) for own in value)
    if not isinstance(value, list | tuple) or is_period:
        return [value] * count
    if len(value) != count:
        raise translation.fault(f"{name} must be one value, or one for each of its {count} columns")
    return list(value)


def _margin(translation: Translation, node: ast.expr, count: Any, cyclic: Any, kind: Any) -> SmoothMargin:
    if kind not in ("cr", "cc"):
        raise translation.fault("bs must be 'cr' or 'cc'. For a random effect, write (1 | g)")
    own = translation.fresh()
    expression = own.expression(node)
    subject = ast.unparse(node).replace(" ", "")
    source = Computed(own.columns, expression, translation.label)
    try:
        period = checks.period("cyclic", cyclic) or kind == "cc"
        checks.integer("k", count, least=3 + bool(period), most=MOST_SMOOTH_KNOTS)
    except (TypeError, ValueError) as error:
        raise translation.fault(str(error).rstrip(".")) from None
    subject = translation.name_of(own.columns[0]) if expression == FIRST_COLUMN else subject
    if translation.rows is None:
        return SmoothMargin(source.columns, expression, source.label, tuple(np.arange(float(count)).tolist()))
    margin = learned_margin(
        source, distinct_values(translation.rows, source), count, period, f"In {translation.label}, {subject}"
    )
    return dataclasses.replace(margin, subject=subject)


def _by(translation: Translation, node: ast.expr) -> Term:
    """Indicators for `C(g)` or for a column of labels, and otherwise the number that multiplies the smooth."""
    own = translation.fresh()
    is_category = isinstance(node, ast.Call) and function_name(node) in ("C", "factor")
    expression = own.expression(own.arguments(node, "x")["x"] if is_category else node)
    if expression != FIRST_COLUMN:
        if is_category:
            raise translation.fault("by must be a column, C of a column, or a number for each row")
        return Computed(own.columns, expression, ast.unparse(node))
    column = own.columns[0]
    order = None if translation.rows is None else translation.rows.categories([column]).get(column)
    if order is None and not is_category:
        return Monomials((column,), label=translation.name_of(column))
    return Indicators((column,), (), label=translation.name_of(column), order=order or ())


def smooth_term(translation: Translation, call: ast.Call) -> Term:
    """A smooth's B-splines: one margin, or the product of several and of any `by`."""
    name, count = function_name(call), len(call.args)
    given = {str(keyword.arg): keyword.value for keyword in call.keywords}
    if not set(given) <= set(_KEYWORDS) or len(given) < len(call.keywords):
        raise translation.fault(f"{name} takes columns, and then {', '.join(_KEYWORDS)}")
    if not 1 <= count <= (1 if name == "s" else _MOST_MARGINS):
        raise translation.fault(
            f"s takes one column, and te and ti up to {_MOST_MARGINS}. For a surface, write te(a, b)"
        )
    defaults = {"k": 10 if name == "s" else 5, "cyclic": None, "bs": "cr"}
    options = (
        _for_each_margin(
            translation, key, translation.literal(given.get(key), int, str, bool, list, tuple, default=default), count
        )
        for key, default in defaults.items()
    )
    margins = [_margin(translation, *each) for each in zip(call.args, *options, strict=True)]
    if (size := math.prod(margin.size for margin in margins)) > MOST_SMOOTH_FUNCTIONS:
        raise translation.fault(f"it has {size:,} functions, and the limit is {MOST_SMOOTH_FUNCTIONS:,}")
    leaves: list[Term] = [dataclasses.replace(margin, is_centered=name == "ti") for margin in margins]
    if "by" in given:
        leaves.insert(0, _by(translation, given["by"]))
    if len({leaf.essence() for leaf in leaves}) < len(leaves) and translation.rows is not None:
        raise translation.fault("it has the same column twice")
    return leaves[0] if len(leaves) == 1 else Product(tuple((leaf,) for leaf in leaves), False, translation.label)
