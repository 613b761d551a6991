"""Errors and warnings as single lines, in the command's own terms."""

import functools
import shlex
import sys

from .._errors import Option, message_of, printable

CSV_OPTIONS = "decimal", "encoding", "na_values", "skip_rows", "separator", "names", "thousands", "n_rows"
_FLAGS = {
    "fit": {*CSV_OPTIONS, "features", "categorical", "save", "plot", "update"},
    "fit --formula": {*CSV_OPTIONS, "save", "cluster", "weight", "cov", "lags", "time", "unit"},
    "predict": {*CSV_OPTIONS, "out", "keep", "interval", "residuals"},
    "demo": {"plot"},
}
_SWITCHES = {("fit", "missing", "drop"): "--drop-missing", ("predict", "missing", "null"): "--missing null"}


def _spelling(command: str, option: Option) -> str | None:
    if (command, option.name) == ("fit --formula", "categorical"):
        return "C() in the formula"
    flag = f"--{option.name.replace('_', '-')}"
    if option.name not in _FLAGS.get(command, ()):
        return _SWITCHES.get((command, option.name, str(option.value)))
    if option.value is None:
        return flag
    value = str(option.value)
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def describe(problem: BaseException, command: str) -> str:
    """An error or a warning, with the options that it names as `command` spells them."""
    if isinstance(problem, OSError) and problem.strerror:
        return f"{shlex.quote(str(problem.filename))}: {problem.strerror}" if problem.filename else problem.strerror
    if isinstance(problem, MemoryError):
        return "out of memory. Use fewer features or levels, or a lower degree."
    text = message_of(problem).spelled(functools.partial(_spelling, command))
    is_expected = isinstance(problem, ValueError | TypeError | OSError | ImportError | ArithmeticError | Warning)
    return text if is_expected else f"{type(problem).__name__}: {text}"


def say(kind: str, message: str) -> None:
    """Print a message on one line of standard error, after its `kind`, such as "warning"."""
    text = printable(message.replace("\n", " ").strip())
    wipe = "\r\x1b[K" if sys.stderr.isatty() else ""  # a line of progress may be there
    print(f"{wipe}gramfit: {kind}: {text}", file=sys.stderr)
