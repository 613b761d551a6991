"""The warnings and errors that gramfit exports."""

import sys
import warnings
from collections.abc import Sequence
from types import FrameType


class RankWarning(UserWarning):
    """Some features are linearly dependent, so the fit is the minimum-norm solution. The message names them."""


class AccuracyWarning(UserWarning):
    """The result may have fewer than ten correct digits. The message says how many, and what to do."""


class DivergenceError(ArithmeticError):
    """Gradient descent blows up at the given learning rate. The message names the largest stable one."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first caller outside gramfit."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("gramfit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Sequence[object], most: int = 12) -> str:
    """Items for a message, cut short if there are many."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
