"""A factor's code as an expression. Only the kinds of node that are listed here mean anything."""

import ast
import math
from collections.abc import Sequence
from typing import Any

from ..._core.basis.terms.computed import Computed
from ..._core.basis.terms.expression import UFUNCS, Expression, is_boolean, result_kind
from ..._core.passes.rows import Rows
from ..._core.survey.column import spread_of
from ..._core.syntax.code import name_in
from ..._errors import likely
from .syntax import FormulaFactor

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.USub: "negative", ast.UAdd: "positive",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
# What each means for booleans, and for integers.
_BIT_OPERATORS: dict[type, tuple[str, str]] = {
    ast.BitAnd: ("logical_and", "bitwise_and"),
    ast.BitOr: ("logical_or", "bitwise_or"),
    ast.Invert: ("logical_not", "invert"),
}
_CONSTANTS = {"np.pi": math.pi, "np.e": math.e}
_TRANSFORMS = "I", "Q", "center", "scale", "where", "ifelse"
_LONGEST_CHAIN = 64  # a longer sum is added in halves, so that its expression stays shallow
_MOST_DEPTH = 150


def function_name(call: ast.Call) -> str:
    """The name of the function that is called, without NumPy's prefix, or "" if it has no name."""
    return (name_in(call.func) or "").removeprefix("np.").removeprefix("numpy.")


def _sum_in_halves(summands: Sequence[Expression]) -> Expression:
    half = len(summands) // 2
    return ("add", _sum_in_halves(summands[:half]), _sum_in_halves(summands[half:])) if half else summands[0]


class Translation:
    """Reads one factor's code. Without `rows` nothing is learned, which is enough to tell the columns that it uses.

    `special` names the functions that make whole terms, for messages.
    """

    def __init__(self, factor: FormulaFactor, names: Sequence[str], rows: Rows | None, special: Sequence[str]) -> None:
        self.label, self.rows = factor.text, rows
        self._factor, self._names, self._special = factor, names, special
        self._columns: dict[int, int] = {}  # the number of each input among those that the factor uses
        self._depth = 0

    def fresh(self) -> "Translation":
        """A translation of the same factor that has named no column yet, for one of its parts."""
        return Translation(self._factor, self._names, self.rows, self._special)

    def name_of(self, column: int) -> str:
        return self._names[column]

    def fault(self, problem: str) -> ValueError:
        end = "" if problem.endswith("?") else "."
        return self._factor.fault(f"The factor {self.label:.200} cannot be used: {problem}{end}")

    @property
    def columns(self) -> tuple[int, ...]:
        """The inputs that have been named so far."""
        if not self._columns:
            raise self.fault("it names no column")
        return tuple(self._columns)

    def named(self, name: str) -> int:
        """A column's number among those that the factor uses."""
        self._factor.require_column(name, self._names)
        return self._columns.setdefault(self._names.index(name), len(self._columns))

    def column(self, node: ast.AST) -> int:
        """A column's number among those that the factor uses, from a node that must be its name."""
        if isinstance(node, ast.Call) and function_name(node) == "Q":
            return self.named(self.literal(self.arguments(node, "name")["name"], str))
        if (name := name_in(node)) is None:
            raise self.fault(f"{ast.unparse(node)} must be a column's name")
        return self.named(name)

    def arguments(self, call: Any, *names: str, n_required: int = 1) -> dict[str, Any]:
        """A call's argument nodes by their names."""
        given = dict(zip(names, call.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords}
        is_each_once = len(given) == len(call.args) + len(call.keywords)
        if not (is_each_once and set(names[:n_required]) <= set(given) <= set(names)):
            raise self.fault(f"{ast.unparse(call.func)} takes {', '.join(names)}")
        return given

    def literal(self, node: ast.expr | None, *kinds: type, default: Any = None) -> Any:
        if node is None:
            return default
        try:
            value = ast.literal_eval(node)
        except (ValueError, TypeError):
            value = None
        if type(value) not in kinds:
            raise self.fault(f"{ast.unparse(node)} must be a literal {' or '.join(kind.__name__ for kind in kinds)}")
        return value

    def count(self, given: dict[str, Any], name: str, default: int, least: int, most: int) -> int:
        """An argument that must be a whole number in a range."""
        count = self.literal(given.get(name), int, default=default)
        if not least <= count <= most:
            raise self.fault(f"{name} must be from {least} to {most:,}")
        return count

    def computed(self, expression: Expression) -> Computed:
        return Computed(self.columns, expression, self.label)

    def expression(self, node: ast.AST) -> Expression:
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise self.fault(f"its steps are nested over {_MOST_DEPTH} deep")
        result = self._step(node)
        self._depth -= 1
        return result

    def _step(self, node: ast.AST) -> Expression:
        match node:
            case ast.Constant(int() | float() as value) if abs(value) < 1e308:
                return "number", int(value) if isinstance(value, bool) else value
            case ast.Name(name) if name in _CONSTANTS:
                return "number", _CONSTANTS[name]
            case ast.Name() | ast.Call(ast.Name("Q")):
                return "column", self.column(node)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [ast.Constant(str() as level)]):
                test = "is", self.column(left), level
                return test if isinstance(operator, ast.Eq) else ("logical_not", test)
            case ast.Compare(left, [kind], [right]) if type(kind) in _OPERATORS:
                return _OPERATORS[type(kind)], self.expression(left), self.expression(right)
            case ast.BinOp(_, ast.Add() | ast.Sub()):
                return self._sum(node)
            case ast.BinOp(left, binary, right) if type(binary) in _OPERATORS:
                return _OPERATORS[type(binary)], self.expression(left), self.expression(right)
            case ast.BinOp(left, binary, right) if type(binary) in _BIT_OPERATORS:
                return self._bits(binary, left, right)
            case ast.BinOp(_, ast.BitXor()):
                raise self.fault("a power is written x ** 2")
            case ast.UnaryOp(ast.Invert() as unary, operand):
                return self._bits(unary, operand)
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
                return _OPERATORS[type(unary)], self.expression(operand)
            case ast.Call():
                return self._call(node)
        raise self.fault(f"{ast.unparse(node)} is not a column, a number, arithmetic or a comparison")

    def _sum(self, node: ast.AST) -> Expression:
        links = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            links.append((_OPERATORS[type(node.op)], node.right))
            node = node.left
        total = self.expression(node)
        steps = [(name, self.expression(operand)) for name, operand in reversed(links)]
        if len(steps) > _LONGEST_CHAIN:
            return _sum_in_halves([total, *(each if name == "add" else ("negative", each) for name, each in steps)])
        for name, operand in steps:
            total = name, total, operand
        return total

    def _is_boolean(self, expression: Expression) -> bool:
        """Whether NumPy would hold the expression's values as booleans."""
        head, *operands = expression
        if head in ("add", "multiply", "minimum", "maximum", "where"):
            return all(map(self._is_boolean, operands[-2:]))
        if head == "column" and self.rows is not None:
            return bool(self.rows.categories([self.columns[operands[0]]]))
        return is_boolean(expression)

    def _bits(self, operator: ast.AST, *nodes: ast.AST) -> Expression:
        operands = [self.expression(node) for node in nodes]
        logical, bitwise = _BIT_OPERATORS[type(operator)]
        return logical if all(map(self._is_boolean, operands)) else bitwise, *operands

    def _call(self, call: ast.Call) -> Expression:
        name = function_name(call)
        if name == "I":
            return self.expression(self.arguments(call, "x")["x"])
        if name in ("center", "scale", "standardize"):
            return self._standardized(call, is_scaled=name != "center")
        if name in ("where", "ifelse"):
            roles = ("condition", "x", "y") if name == "where" else ("test", "yes", "no")
            given = self.arguments(call, *roles, n_required=3)
            return "where", *(self.expression(given[role]) for role in roles)
        if name in UFUNCS and result_kind(name, len(call.args)) == "i":
            raise self.fault("for the bits of integers, write &, | and ~")
        if result_kind(name, len(call.args)) and not call.keywords:
            return name, *map(self.expression, call.args)
        if name in UFUNCS or name in self._special:
            raise self.fault(f"{name} cannot take these arguments, or stand inside another function")
        known = [*self._special, *_TRANSFORMS]
        problem = f"{ast.unparse(call.func)} is neither a NumPy ufunc nor one of {', '.join(known)}"
        meant = likely(name, [*known, *UFUNCS])
        raise self.fault(f"{problem}. Did you mean {meant!r}?" if meant else problem)

    def _standardized(self, call: ast.Call, is_scaled: bool) -> Expression:
        given = self.arguments(call, "x", "ddof") if is_scaled else self.arguments(call, "x")
        expression = self.expression(given["x"])
        ddof = self.count(given, "ddof", 0, 0, 1)
        if self.rows is None:
            return "positive", expression
        spread = spread_of(self.rows, self.computed(expression))
        centered = "subtract", expression, ("number", float(spread.mean))
        if not is_scaled:
            return centered
        if not spread.squares:
            raise self.fault("it has the same value in every row, so it cannot be scaled")
        return "divide", centered, ("number", math.sqrt(spread.squares / (spread.weight - ddof)))
