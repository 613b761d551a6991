"""Errors and warnings as single lines, in the command's own terms."""

import re
import shlex
import sys

_SPELLINGS = {
    r'decimal=","': "--decimal ,",
    r'encoding="([\w-]+)"': r"--encoding \1",
    r"skip_rows=(\d+)": r"--skip-rows \1",
    r"skip_rows=": "--skip-rows",
    r"na_values=(?='-)": "--na-values=",
    r"na_values=": "--na-values ",
    r'missing="drop"': "--drop-missing",
    r"name it in a Categorical basis": "name it in --categorical",
    r"with features=": "with --features",
    r" Open remote files with pyarrow.*": "",
    r'Sum all the rows with accuracy="extended"\.': "Remove nearly dependent features.",
}
_ADVICE_FOR_FITS = r" If (it|the column) holds categories.*| If it marks a missing value.*|, or leave it out with .*"


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{shlex.quote(str(error.filename))}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory. Use fewer features or levels, or a lower degree."
    is_expected = isinstance(error, ValueError | TypeError | OSError | ImportError | ArithmeticError)
    return str(error) if is_expected else f"{type(error).__name__}: {error}"


def say(kind: str, message: str, command: str | None = None) -> None:
    text = " ".join(message.split("\n")).strip()
    if command == "predict":
        text = re.sub(_ADVICE_FOR_FITS, "", text)
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    wipe = "\r\x1b[K" if sys.stderr.isatty() else ""  # a line of progress may be there
    print(f"{wipe}gramfit: {kind}: {text}", file=sys.stderr)
