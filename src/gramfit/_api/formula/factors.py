"""A factor's code as a term. Python's parser reads it, and only the nodes that are listed here mean anything."""

import ast
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.basis.terms import Comparison, Computed, Indicators, Monomials, Splines, Term
from ..._core.basis.terms.expression import FIRST_COLUMN, UFUNCS, Expression, is_boolean, result_kind
from ..._core.basis.terms.monomials import MOST_DEGREE
from ..._core.basis.terms.splines import MOST_KNOTS, MOST_SPLINE_DEGREE, are_knots
from ..._core.data.labels import as_level
from ..._core.passes.rows import Rows
from ..._core.survey.column import quantiles_of, spread_of
from ..._sources.naming import nearest
from .parsing import Factor

_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`([^`]*)`""")
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.USub: "negative", ast.UAdd: "positive",
    ast.BitAnd: "logical_and", ast.BitOr: "logical_or", ast.Invert: "logical_not",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
_CONSTANTS = {"np.pi": math.pi, "np.e": math.e}
_TRANSFORMS = "I", "C", "Q", "poly", "bs", "center", "scale"


def _dotted(node: ast.AST) -> str:
    """`a.b` as that text, or "" for any other kind of node."""
    if isinstance(node, ast.Attribute):
        return f"{inner}.{node.attr}" if (inner := _dotted(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


class Translation:
    """One factor. Without `rows` nothing is learned, which is enough to tell the columns that it uses."""

    def __init__(self, factor: Factor, names: Sequence[str], rows: Rows | None) -> None:
        self._factor, self._names, self._rows = factor, names, rows
        self._columns: list[int] = []

    def term(self) -> Term:
        """Categories come with all their levels; the formula decides whether one is dropped."""
        label = self._factor.text
        if self._factor.is_name:
            return Monomials((self._position(label),), label=label)
        try:
            code = _QUOTED.sub(lambda found: found[0] if found[1] is None else f"Q({found[1]!r})", label)
            node = ast.parse(code, mode="eval").body
            special = {"C": self._categories, "poly": self._powers, "bs": self._splines}
            if isinstance(node, ast.Call) and _dotted(node.func) in special:
                return special[_dotted(node.func)](node)
            expression = self._expression(node)
        except (SyntaxError, RecursionError):
            raise self._fault("it cannot be read") from None
        if expression == FIRST_COLUMN:
            return Monomials(self._used(), label=label)
        return (Comparison if is_boolean(expression) else Computed)(self._used(), expression, label)

    def _fault(self, problem: str) -> ValueError:
        return self._factor.fault(f"The factor {self._factor.text} cannot be used: {problem}.")

    def _used(self) -> tuple[int, ...]:
        if not self._columns:
            raise self._fault("it names no column")
        return tuple(self._columns)

    def _position(self, name: str) -> int:
        if name not in self._names:
            raise self._factor.fault(f"There is no column {name!r}. {nearest(name, self._names)}")
        return self._names.index(name)

    def _column(self, node: ast.AST) -> int:
        """Its number among this factor's columns."""
        is_quoted = isinstance(node, ast.Call) and _dotted(node.func) == "Q"
        name = self._literal(self._arguments(node, "name")["name"], str) if is_quoted else _dotted(node)
        if not name:
            raise self._fault(f"{ast.unparse(node)} must be a column's name")
        if (position := self._position(name)) not in self._columns:
            self._columns.append(position)
        return self._columns.index(position)

    def _arguments(self, call: Any, *names: str) -> dict[str, Any]:
        """The nodes by their names. The first is required."""
        given = dict(zip(names, call.args, strict=False))
        extra = {keyword.arg: keyword.value for keyword in call.keywords}
        if len(call.args) > len(names) or set(extra) - (set(names) - set(given)) or names[0] not in given | extra:
            raise self._fault(f"{_dotted(call.func)} takes {', '.join(names)}")
        return given | extra

    def _literal(self, node: ast.AST | None, *kinds: type, default: Any = None) -> Any:
        if node is None:
            return default
        try:
            value = ast.literal_eval(node)  # type: ignore[arg-type]
        except (ValueError, TypeError):
            value = None
        if type(value) not in kinds:
            raise self._fault(f"{ast.unparse(node)} must be a literal {' or '.join(kind.__name__ for kind in kinds)}")
        return value

    def _count(self, given: dict[str, Any], name: str, default: int, least: int, most: int) -> int:
        count = self._literal(given.get(name), int, default=default)
        if not least <= count <= most:
            raise self._fault(f"{name} must be from {least} to {most:,}")
        return count

    def _expression(self, node: ast.AST) -> Expression:
        match node:
            case ast.Constant(int() | float() as value) if abs(value) < 1e308:
                return "number", int(value) if isinstance(value, bool) else value
            case ast.Name() | ast.Attribute() if _dotted(node) in _CONSTANTS:
                return "number", _CONSTANTS[_dotted(node)]
            case ast.Name() | ast.Attribute() | ast.Call(ast.Name("Q")):
                return "column", self._column(node)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [ast.Constant(str() as level)]):
                test = "is", self._column(left), level
                return test if isinstance(operator, ast.Eq) else ("logical_not", test)
            case ast.Compare(left, [kind], [right]) if type(kind) in _OPERATORS:
                return _OPERATORS[type(kind)], self._expression(left), self._expression(right)
            case ast.BinOp(left, binary, right) if type(binary) in _OPERATORS:
                return _OPERATORS[type(binary)], self._expression(left), self._expression(right)
            case ast.BinOp(_, ast.BitXor()):
                raise self._fault("a power is written x ** 2")
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
                return _OPERATORS[type(unary)], self._expression(operand)
            case ast.Call(ast.Name("I")):
                return self._expression(self._arguments(node, "x")["x"])
            case ast.Call(ast.Name("center" | "scale" | "standardize")):
                is_scaled = _dotted(node.func) != "center"
                return self._standardized(self._arguments(node, "x", *["ddof"] * is_scaled), is_scaled)
            case ast.Call(function, operands, keywords):
                name = re.sub(r"^(np|numpy)\.", "", _dotted(function))
                if result_kind(name, len(operands)) and not keywords:
                    return name, *map(self._expression, operands)
                if name in UFUNCS or name in _TRANSFORMS:
                    raise self._fault(f"{name} cannot take these arguments, or stand inside another function")
                close = nearest(name, [*_TRANSFORMS, *UFUNCS])
                hint = f". {close.removesuffix('?')}?" if close.endswith("?") else "."
                problem = f"{ast.unparse(function)} is neither a NumPy ufunc nor one of {', '.join(_TRANSFORMS)}"
                raise self._factor.fault(f"The factor {self._factor.text} cannot be used: {problem}{hint}")
        raise self._fault(f"{ast.unparse(node)} is not a column, a number, arithmetic or a comparison")

    def _source(self, expression: Expression) -> Computed:
        return Computed(self._used(), expression, self._factor.text)

    def _standardized(self, given: dict[str, Any], is_scaled: bool) -> Expression:
        expression, ddof = self._expression(given["x"]), self._count(given, "ddof", 0, 0, 1)
        if self._rows is None:
            return "positive", expression
        spread = spread_of(self._rows, self._source(expression))
        centered = "subtract", expression, ("number", spread.mean)
        if is_scaled and not spread.squares:
            raise self._fault("it has the same value in every row, so it cannot be scaled")
        return (
            ("divide", centered, ("number", math.sqrt(spread.squares / (spread.count - ddof))))
            if is_scaled
            else centered
        )

    def _categories(self, call: ast.Call) -> Term:
        given = self._arguments(call, "x", "contrast", "ref")
        self._column(given["x"])
        reference, contrast = given.get("ref"), given.get("contrast")
        if contrast is not None:
            is_call = isinstance(contrast, ast.Call)
            if _dotted(contrast.func if is_call else contrast) not in ("contr.treatment", "Treatment"):
                raise self._fault("the only contrast is contr.treatment(...), or ref= for short")
            if is_call and (contrast.args or contrast.keywords):
                name = "base" if _dotted(contrast.func) == "contr.treatment" else "reference"
                reference = self._arguments(contrast, name)[name]
        level = as_level(self._literal(reference, str, int, float, bool))
        return Indicators((self._columns[0],), (), False, level, label=self._factor.text)

    def _powers(self, call: ast.Call) -> Term:
        given = self._arguments(call, "x", "degree", "raw")
        if not self._literal(given.get("raw"), bool):
            raise self._fault("orthogonal polynomials are not offered. Add raw=True, which gives the same predictions")
        self._column(given["x"])
        return Monomials(self._used(), self._count(given, "degree", 1, 1, MOST_DEGREE), True, self._factor.text, True)

    def _splines(self, call: ast.Call) -> Term:
        given = self._arguments(call, "x", "df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound")
        source, degree = (
            self._source(self._expression(given["x"])),
            self._count(given, "degree", 3, 0, MOST_SPLINE_DEGREE),
        )
        is_whole = self._literal(given.get("include_intercept"), bool, default=False)
        inner = self._literal(given.get("knots"), list, tuple)
        if inner is not None and not all(type(knot) in (int, float) for knot in inner):
            raise self._fault("knots must be numbers")
        least = degree + is_whole + len(inner or ())
        n_inner = self._count(given, "df", least, max(least, 1), MOST_KNOTS if inner is None else least) - least
        ends = [self._literal(given.get(name), int, float) for name in ("lower_bound", "upper_bound")]
        knots = np.arange(n_inner + 2.0)
        if self._rows is not None:
            if n_inner or None in ends:
                knots = quantiles_of(self._rows, source, n_inner + 2)
            low, high = (knots[-k] if end is None else end for k, end in enumerate(ends))
            knots = np.array([low, *sorted(inner or knots[1:-1]), high], np.float64)
            if not are_knots(knots):
                raise self._fault(f"its knots must lie between two different ends, which are {low:g} and {high:g}")
        return Splines(source.columns, source.expression, source.label, tuple(knots.tolist()), degree, not is_whole)
