"""`CsvOptions`: what cannot be told from a file."""

from dataclasses import dataclass

USUAL_MARKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
BLANKS = " "  # the separator that stands for any run of spaces and tabs
THOUSANDS = {",": ",", ".": ".", " ": " \xa0\u202f\u2009", "'": "'’"}  # each, and the characters that spell it


@dataclass(frozen=True)
class CsvOptions:
    decimal: str | None = None  # None is a point, and between semicolons a comma too
    encoding: str = "utf-8"
    marks: tuple[str, ...] = USUAL_MARKS  # of a missing value
    skip_rows: int | None = None
    separator: str | None = None
    names: tuple[str, ...] | None = None
    thousands: str | None = None
    n_rows: int | None = None
