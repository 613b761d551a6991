"""Linear hypotheses about coefficients: read them from text, and test them."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._errors import suggestion
from ..syntax.code import spelling_of
from ..syntax.tokens import closing_bracket, tokens_of
from .distributions import f_p_value
from .estimate import Estimate

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORD = re.compile(r"[\w.]+")
_MOST_DEPTH = 50
_REPEATED = 1e-12  # a hypothesis, scaled to 1, that earlier ones give this closely is one of them but for rounding
_CONTRADICTED = 1e-9  # its constant must then agree this closely, which allows for a number typed to ten digits


@dataclass(frozen=True, repr=False)
class WaldTest:
    """A test of linear hypotheses.

    Attributes
    ----------
    statistic, p_value : float
        The F statistic, and the probability of a larger one if the hypotheses hold.
    df : (int, float)
        Its degrees of freedom: the number of independent hypotheses, and those of the covariance.
    """

    statistic: float
    df: tuple[int, float]
    p_value: float

    def __repr__(self) -> str:
        return f"Wald test: F({self.df[0]}, {round(self.df[1], 2):.15g}) = {self.statistic:.6g}, p = {self.p_value:.3g}"


def _respelled(text: str, names: Sequence[str]) -> str:
    """The text with a formula's factors, such as `I(x**2)`, spelt as the names of their coefficients have them."""
    tokens = tokens_of(text)
    pieces = list[str]()
    position = done = 0
    while position < len(tokens) - 1:
        token, after = tokens[position : position + 2]
        last, spelling = position, None
        if token.kind == "name" and after.text == "(":
            last = closing_bracket(tokens, position + 1) or len(tokens) - 1
            with contextlib.suppress(SyntaxError):
                spelling = spelling_of(tokens[position : last + 1])
        if token.kind == "quoted" and after.text in (":", "["):
            spelling = token.name
        elif token.text == ":" and after.kind == "quoted":
            last, spelling = position + 1, f":{after.name}"
        written = text[token.start : tokens[last].stop]
        if spelling is not None and not any(written in name for name in names):
            pieces += text[done : token.start], spelling
            done = tokens[last].stop
        position = last + 1
    return "".join(pieces) + text[done:]


class _Reader:
    """Parses hypotheses. Each linear expression becomes a vector: a factor for each name, and then a constant."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text = _respelled(text, names)
        self._names = list(names)
        self._at = 0

    def _fault(self, what: str) -> ValueError:
        return ValueError(f"The hypothesis {self._text!r} {what} at character {self._at + 1}.")

    def _take(self, *signs: str) -> str | None:
        self._at += len(self._text[self._at :]) - len(self._text[self._at :].lstrip())
        sign = next((sign for sign in signs if self._text.startswith(sign, self._at)), None)
        self._at += len(sign or "")
        return sign

    def _name(self, name: str, length: int) -> np.ndarray:
        if self._names.count(name) != 1:
            hint = suggestion(name, self._names)
            raise ValueError(
                f"The hypothesis {self._text!r} names {name!r}, which "
                + ("several coefficients share. Pass (R, r)." if name in self._names else f"is no coefficient. {hint}")
            )
        self._at += length
        return np.arange(len(self._names) + 1) == self._names.index(name)

    def _atom(self, depth: int) -> np.ndarray:
        if depth > _MOST_DEPTH:
            raise self._fault("is nested too deeply")
        self._take()
        rest = self._text[self._at :]
        if quoted := re.match("`([^`]*)`", rest):
            return 1.0 * self._name(quoted[1], quoted.end())
        # Names may hold anything, as `log(x):C(g)[T.a]` does, so the longest that fits is taken.
        word, number = _WORD.match(rest), _NUMBER.match(rest)
        least = max(word.end() if word else 1, number.end() + 1 if number else 1)
        if fitting := [name for name in self._names if len(name) >= least and rest.startswith(name)]:
            return 1.0 * self._name(name := max(fitting, key=len), len(name))
        if number:
            self._at += number.end()
            return np.append(np.zeros(len(self._names)), float(number[0]))
        if word:
            return self._name(word[0], 0)
        if sign := self._take("+", "-"):
            return self._atom(depth + 1) * (-1 if sign == "-" else 1)
        if not self._take("("):
            raise self._fault("needs a name or a number")
        value = self._sum(depth + 1)
        if not self._take(")"):
            raise self._fault("needs a closing bracket")
        return value

    def _product(self, depth: int) -> np.ndarray:
        value = self._atom(depth)
        while sign := self._take("*", "/"):
            other = self._atom(depth)
            if sign == "*" and not value[:-1].any():
                value, other = other, value
            if other[:-1].any() or (sign == "/" and other[-1] == 0):
                raise self._fault("is not linear in the coefficients")
            value = value * other[-1] if sign == "*" else value / other[-1]
        return value

    def _sum(self, depth: int = 0) -> np.ndarray:
        value = self._product(depth)
        while sign := self._take("+", "-"):
            value = value + self._product(depth) * (-1 if sign == "-" else 1)
        return value

    def equations(self) -> Iterator[tuple[str, np.ndarray]]:
        """The expressions that the hypotheses say are zero, each with its text."""
        while True:
            texts, sides = list[str](), list[np.ndarray]()
            while not sides or self._take("==", "="):
                start = self._at
                sides.append(self._sum())
                texts.append(self._text[start : self._at].strip())
            if len(sides) == 1:
                yield texts[0], sides[0]
            for k in range(1, len(sides)):
                yield f"{texts[k - 1]} = {texts[k]}", sides[k - 1] - sides[k]
            if not self._take(","):
                break
        if self._at < len(self._text):
            raise self._fault("needs one of + - * / = ,")


class Restrictions(NamedTuple):
    R: np.ndarray
    r: np.ndarray
    labels: list[str]


def restrictions(hypotheses: Any, names: Sequence[str]) -> Restrictions:
    """The equations `R @ coef = r`, from hypotheses as `Summary.test` takes them."""
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        with np.errstate(all="ignore"):
            found = [each for text in texts for each in _Reader(text, names).equations()]
        labels, rows = [label for label, _ in found], np.array([row for _, row in found])
        R, r = rows[:, :-1], -rows[:, -1]
    elif isinstance(hypotheses, tuple) and len(hypotheses) == 2:
        R = np.atleast_2d(np.asarray(hypotheses[0], float))
        r = np.asarray(hypotheses[1], float)
        labels = [f"c{k}" for k in range(len(R))]
    else:
        raise TypeError(f'hypotheses must be text, such as "a = b, c = 1", or a tuple (R, r); got {hypotheses!r}.')
    if R.shape[1:] != (len(names),) or r.shape not in ((), (len(R),)):
        raise ValueError(
            f"R must have a column for each of the {len(names)} coefficients, and r an entry for each row of R; got "
            f"shapes {R.shape} and {r.shape}."
        )
    if not (np.isfinite(R).all() and np.isfinite(r).all() and len(R) and R.any(axis=1).all()):
        raise ValueError("Each hypothesis must involve a coefficient, and hold only finite numbers.")
    return Restrictions(R, np.broadcast_to(r, len(R)), labels)


def wald_test(estimate: Estimate, R: np.ndarray, r: np.ndarray) -> WaldTest:
    """The F test of `R @ coef = r`, without any hypothesis that repeats earlier ones."""
    estimate.require_identified(R)
    rows = R @ estimate.root
    scales = abs(rows).max(axis=1)
    rows, gaps = rows / scales[:, None], (R @ estimate.coef - r) / scales
    # Which hypotheses repeat others is a matter of R alone: their errors may be nearly collinear without that.
    units = np.where(R.any(axis=0), abs(R).max(axis=0), 1.0)
    lengths = abs(R / units).max(axis=1)
    plain, kept = R / units / lengths[:, None], list[int]()
    for k in range(len(R)):
        mix = np.linalg.lstsq(plain[kept].T, plain[k])[0]
        if abs(mix @ plain[kept] - plain[k]).max() > _REPEATED:
            kept.append(k)
        elif abs(mix @ (r / lengths)[kept] - r[k] / lengths[k]) > _CONTRADICTED * abs(r / lengths).max():
            raise ValueError(f"Hypothesis {k + 1} contradicts those before it.")
    basis, upper = np.linalg.qr(rows[kept].T)
    statistic, variance = estimate.variance.wald(np.linalg.solve(upper.T, gaps[kept]), basis.T), estimate.variance
    if math.isnan(statistic):
        cause = "there are too few clusters for them" if variance.n_clusters else "the rows that set them fit exactly"
        raise ValueError(f"These hypotheses cannot be tested, since their variance is zero or negative: {cause}.")
    df = len(kept), variance.df_of_all(R[kept] @ estimate.root)
    return WaldTest(statistic, df, f_p_value(statistic, *df))
