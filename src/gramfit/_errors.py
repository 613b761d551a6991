"""The warnings and errors that gramfit exports, and messages that hold their options as data."""

import difflib
import json
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple


class RankWarning(UserWarning):
    """Some features are linearly dependent, so the fit is the minimum-norm solution. The message names them.

    For a fit per key, it counts the groups that could not be fitted.
    """


class AccuracyWarning(UserWarning):
    """The result may have fewer than ten correct digits. The message says how many, and what to do."""


class DivergenceError(ArithmeticError):
    """Gradient descent blows up at the given learning rate. The message names the largest stable one."""


class Option(NamedTuple):
    """An option that a message names, by its keyword in Python, with the value to give it if there is one."""

    name: str
    value: Any = None
    words: str | None = None  # for Python, where `name=value` would not say it

    def __str__(self) -> str:
        if self.words or self.value is None:
            return self.words or f"{self.name}="
        is_quotable = isinstance(self.value, str) and self.value.replace("\t", "").isprintable()
        return f"{self.name}={json.dumps(self.value, ensure_ascii=False) if is_quotable else repr(self.value)}"


FrontEnd = Callable[[Option], str | None]  # how a function or a command spells an option; None if it has no such option


class Advice:
    """Words that hold only for a front end that has all the options among them. Any other says `otherwise`."""

    def __init__(self, *parts: str | Option, otherwise: str = "") -> None:
        self.parts, self.otherwise = parts, otherwise

    def spelled(self, front_end: FrontEnd) -> str:
        has_all = all(front_end(part) is not None for part in self.parts if isinstance(part, Option))
        return Message(*self.parts).spelled(front_end) if has_all else self.otherwise


class Message(str):
    """The text of an error or a warning as Python spells it, which keeps its parts for other front ends to spell.

    `ValueError(Message("It has gaps.", Advice(" Pass ", Option("missing", "drop"), ".")))`. A part may be a message
    itself; formatting one into a string leaves only its text.
    """

    parts: tuple[str | Option | Advice, ...]

    def __new__(cls, *parts: str | Option | Advice) -> "Message":
        message = super().__new__(cls, "".join(_spelled(part, str) for part in parts))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts

    def spelled(self, front_end: FrontEnd) -> str:
        return "".join(_spelled(part, front_end) for part in self.parts)


def _spelled(part: str | Option | Advice, front_end: FrontEnd) -> str:
    if isinstance(part, Option):
        return front_end(part) or str(part)
    return part.spelled(front_end) if isinstance(part, Message | Advice) else part


def message_of(problem: BaseException) -> Message:
    """What an error or a warning says, with its parts if it has any."""
    is_kept = len(problem.args) == 1 and isinstance(problem.args[0], Message)
    return problem.args[0] if is_kept else Message(str(problem))


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first caller outside gramfit."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("gramfit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def likely(name: str, names: Sequence[str]) -> str | None:
    """The one among `names` that `name` is probably a slip for, or None if none is close enough to suggest."""
    folded = {each.casefold(): each for each in names if abs(len(each) - len(name)) <= 1 + len(name) // 4}
    close = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.65)
    return folded[close[0]] if close else None


def suggestion(name: object, names: Sequence[str], subject: str = "They") -> str:
    """A sentence to end a message with: the likely name, or else all the `names`, which are the `subject`."""
    meant = likely(name, names) if isinstance(name, str) else None
    return f"{subject} are {listing(names)}." if meant is None else f"Did you mean {meant!r}?"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a column's name cannot move the cursor."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def listing(items: Sequence[object], most: int = 12) -> str:
    """Items for a message, cut short if there are many."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def warn_of_dropped_rows(n_dropped: int, n_rows: int, gaps: Counter[str]) -> None:
    """Say how many rows had a missing value, if any had. `gaps` counts those values by column."""
    if n_dropped:
        counts = listing([f"{count:,} in {name!r}" for name, count in gaps.most_common()])
        warn(f"Dropped {n_dropped:,} of {n_rows:,} rows for missing values: {counts}.", UserWarning)
