"""The one rule for when two keys are the same, in levels, absorbed factors, clusters and groups.

Sources store one key in many types, so keys are compared by their text: 4, 4.0 and "4" are one, but "04" is another.
Dates, times and durations are compared as instants, and a float32 as the short decimal that it stands for.
"""

import datetime
import decimal
import functools
import math
import re
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .missing import is_missing

Level = str | bool | int | float

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_INSTANT = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d){0,2})?)(?:(?<=:\d\d:\d\d)\.(\d{1,9}))?"
    r"(?: ?(Z|UTC|[+-]\d\d(?::?\d\d){0,2}))?",
    re.ASCII,
)
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d\d?):([0-5]\d):([0-5]\d)(?:\.(\d{1,9}))?", re.ASCII)
_FLOAT32_DIGITS = 7
_MOST_TYPED_DIGITS = 10  # a float32 whose exact decimal is longer was rounded from a shorter one


class Time(NamedTuple):
    """An instant in UTC or a duration, in nanoseconds. `kind` is NumPy's letter for it: "M" or "m"."""

    kind: str
    nanoseconds: int


def _time_text(value: np.datetime64 | np.timedelta64) -> str:
    """A NumPy time as Python and pandas print it."""
    if not isinstance(item := value.item(), int):
        return str(item)
    if np.datetime_data(value.dtype)[0] != "ns":  # months of duration, or a year that Python's dates lack
        return str(value)
    whole = np.array(item // 1000).astype(f"{value.dtype.kind}8[us]").item()
    if not item % 1000:
        return str(whole)
    return f"{str(whole).partition('.')[0]}.{item % 10**9:09}"


def as_level(value: Any) -> Level | None:
    """A key as the text, number or boolean that names its level, or None if it is missing or infinite."""
    if type(value) in (str, int):
        return value
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _time_text(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, decimal.Decimal):
        if value.is_finite() and value == int(value):
            return int(value)
        value = float(value) if decimal.Decimal(repr(float(value))) == value else f"{value:f}".rstrip("0")
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if value.is_integer() else value
    return value if isinstance(value, str | int) else str(value)


def text_of(key: Any) -> str:
    """The text of a key that is not missing."""
    level = as_level(key)
    return str(key if level is None else level)


@functools.lru_cache(2**14)
def time_in(text: str) -> Time | None:
    """The instant that some ISO text spells, or the duration or time of day that Python or pandas print so."""
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups()[:4])
        kind = "m"
        seconds = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        fraction = found[5]
    elif (found := _INSTANT.fullmatch(text)) and (len(found[1]) > 10 or not found[3]):
        zone = "Z" if found[3] in (None, "UTC") else found[3]
        try:
            moment = datetime.datetime.fromisoformat(found[1] + ("T00" if len(found[1]) == 10 else "") + zone)
        except ValueError:
            return None
        kind = "M"
        seconds = (moment - _EPOCH) // datetime.timedelta(seconds=1)
        fraction = found[2]
    else:
        return None
    return Time(kind, seconds * 10**9 + int((fraction or "").ljust(9, "0")))


def has_datetimes(values: Iterable[Any]) -> bool:
    """Whether any value is a datetime. Python compares those of one zone by the clock, which repeats an hour a year."""
    return any(issubclass(each, datetime.datetime) for each in set(map(type, values)))


def may_be_float32(values: np.ndarray) -> np.ndarray:
    """Which of some floats could be a decimal that was rounded to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        return (values.astype(np.float32) == values) & (values * 8.0 != np.rint(values * 8.0))


def _short_decimal(value: float) -> float:
    """The decimal that a float32 was rounded from, if it had few enough digits to tell. Otherwise the value."""
    if abs(value) > 2**24 or float(np.float32(value)) != value or float(f"{value:.{_MOST_TYPED_DIGITS}g}") == value:
        return value
    short = float(str(np.float32(value)))
    return short if float(f"{short:.{_FLOAT32_DIGITS}g}") == short else value


def identity(key: Any, text: str) -> Hashable:
    """What a key with this `text_of` has in common with every other spelling of it, and with no other key."""
    if ":" in text or text[4:5] == "-":
        return time_in(text) or text
    if "." in text and isinstance(key, float | np.floating):
        return repr(_short_decimal(float(key)))
    return text


def as_times(times: list[Time]) -> np.ndarray:
    """Times of one kind as an array, in the coarsest of days, seconds and their thousandths that holds them all."""
    common = math.gcd(*(time.nanoseconds for time in times))
    units = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
    unit = next(name for name, length in units.items() if not common % length)
    return np.array([time.nanoseconds // units[unit] for time in times], np.int64).view(f"{times[0].kind}8[{unit}]")


def as_instants(values: np.ndarray) -> np.ndarray:
    """Dates, times and their ISO text as datetime64, in UTC if they have a zone. Any other values as they are."""
    if values.dtype.kind not in "OUT" or not len(values):
        return values
    times = []
    for value in values.tolist():
        if (time := time_in(text_of(value))) is None or time.kind != "M":
            return values
        times.append(time)
    return as_times(times)
