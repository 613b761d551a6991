"""Find a CSV file's header and separator.

DuckDB's own guess goes by counts of fields. It takes `1,5;2,5` for three of them, and passes over every row before a
longer one as a title. The names that the caller asks for leave no such doubt.
"""

import csv
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...._errors import Message, Option, warn
from ..names import folded
from .options import CsvOptions

SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100


@dataclass(frozen=True)
class Header:
    line: int  # how many lines come before it
    separator: str
    names: list[str]
    sample: list[list[str]]  # the first rows
    has_backslashed_quotes: bool


def is_blank(line: str) -> bool:
    return not line.strip(f' \n\xa0"{SEPARATORS}')


def _cells(lines: Sequence[str], separator: str) -> list[str]:
    """The first row's cells. It takes several lines if a quoted cell does."""
    try:
        return [cell.strip() for cell in next(csv.reader(lines, delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _best_line(lines: list[str], candidates: list[int], wanted: set[str], separators: str) -> tuple[int, str]:
    """The first line that has the most of the wanted names, and the separator that cuts it into the most cells."""
    best, choice = (-1, False, 0), (0, "")
    for line in candidates:
        for separator in separators:
            cells = [cell for cell in _cells(lines[line : line + 20], separator) if cell]
            found = len(wanted.intersection(map(folded, cells)))
            n_words = sum(any(map(str.isalpha, cell)) for cell in cells)
            score = found, len(cells) > 1, len(cells) if found else n_words
            is_better = score[:2] > best[:2] if line > choice[0] and found else score > best
            if is_better:
                best, choice = score, (line, separator)
        if wanted and best[:2] == (len(wanted), True):
            break
    return choice


def _pass_title(path: Path, title: list[str], separator: str, width: int, header_line: int) -> None:
    shown = repr(title[0].strip()[:60])
    if width > 1 and any(len(_cells([line], separator)) == width for line in title):
        raise ValueError(
            Message(
                f"The columns asked for are on line {header_line + 1} of {path}, below lines that look like rows, from "
                f"{shown}. If those are a title, pass ",
                Option("skip_rows", header_line),
                ".",
            )
        )
    warn(
        Message(
            f"Skipped {header_line} line(s) above the header of {path}, from {shown}. Pass ",
            Option("skip_rows", header_line),
            " to confirm it.",
        ),
        UserWarning,
    )


def find_header(path: Path, wanted: Sequence[str], options: CsvOptions) -> Header | None:
    """None for a file with nothing in it."""
    skipped = options.skip_rows or 0
    with options.open(path) as text:
        had_text = sum(not is_blank(line) for line in itertools.islice(text, skipped))
        lines: list[str] = []
        for line in text:
            if lines or not is_blank(line):
                lines.append(line)
            else:
                skipped += 1
            if len(lines) == 2 * _MOST_TITLE_LINES:
                break
    if not lines:
        if had_text:
            raise ValueError(f"skip_rows={options.skip_rows} leaves nothing of {path}, not even a header.")
        return None
    if "\0" in lines[0]:
        raise options.undecodable(path)
    candidates = [k for k, line in enumerate(lines[:_MOST_TITLE_LINES]) if not is_blank(line)]
    separators = SEPARATORS if options.decimal == "." else SEPARATORS[1:] + ","  # the first wins a tie
    first, separator = _best_line(
        lines, candidates if options.skip_rows is None else [0], set(map(folded, wanted)), separators
    )
    names = _cells(lines[first:], separator)
    if not any(map(str.isalpha, "".join(names))) and not set(names) & set(wanted):
        raise ValueError(
            f"Line {skipped + first + 1} of {path} should name the columns, but it is {lines[first].strip()[:60]!r}."
        )
    below = first + 1 + "".join(names).count("\n")
    sample = [_cells([line], separator) for line in lines[below:] if not is_blank(line)]
    while sample and len(names) > len(sample[0]) and not names[-1]:  # only the header ends with a separator
        names.pop()
    if title := [line for line in lines[:first] if not is_blank(line) and line.strip() != f"sep={separator}"]:
        _pass_title(path, title, separator, len(names), skipped + first)
    return Header(skipped + first, separator, names, sample, any('\\"' in line for line in lines[first:]))
