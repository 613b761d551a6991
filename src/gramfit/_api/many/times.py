"""Times and durations, as whole ticks."""

import datetime
import math
import re
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..._core.data.equality import as_instants
from ..._core.data.grouping import Grouping
from ..._core.data.missing import missing_among
from ..._core.many.windows import Windows
from .. import checks

_SECOND = 10**9
_NANOSECONDS = {"ns": 1, "us": 1000, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_NANOSECONDS |= {"D": 86_400 * _SECOND, "W": 604_800 * _SECOND}
_SPELLINGS = {"s": "sec second", "m": "min minute", "h": "H hr hour", "D": "d day", "W": "w week"}
_UNITS = {word + s: unit for unit, words in _SPELLINGS.items() for word in words.split() for s in ("", "s")}
_PART = r"\s*(\d+\.?\d*|\.\d+)\s*([A-Za-z]+)\s*"


def _is_duration(value: Any) -> bool:
    return isinstance(value, str | datetime.timedelta | np.timedelta64)


def _tick(dtype: np.dtype) -> int | None:
    """The length of a dtype's unit in nanoseconds, or None for months and years, whose length varies."""
    unit, count = np.datetime_data(dtype)
    return count * _NANOSECONDS[unit] if unit in _NANOSECONDS else None


def _nanoseconds(name: str, given: Any) -> Fraction:
    value = given.to_timedelta64() if hasattr(given, "to_timedelta64") else given
    length = Fraction(0)
    if isinstance(value, datetime.timedelta):
        value = np.timedelta64(value)
    if isinstance(value, np.timedelta64):
        length = Fraction(int(value.astype(np.int64)) * (_tick(value.dtype) or 0))
    elif re.fullmatch(f"(?:{_PART})+", value):
        parts = [(Fraction(count), _UNITS.get(unit, unit)) for count, unit in re.findall(_PART, value)]
        if all(unit in _NANOSECONDS for _, unit in parts):
            length = sum((count * _NANOSECONDS[unit] for count, unit in parts), length)
    if length <= 0:
        raise ValueError(
            f'{name} must be a duration above zero, in weeks, days or less, such as "365D", "12h" or "30min"; got '
            f"{given!r}. Months and years have no fixed length."
        )
    return length


def _time_array(time: Any, n_rows: int) -> np.ndarray:
    if getattr(getattr(time, "dtype", None), "tz", None) is not None:  # pandas would make an object of each
        time = getattr(time, "dt", time).tz_convert(None)
    if np.ma.is_masked(time):
        raise ValueError(f"time has a masked entry at row {np.ma.getmaskarray(time).argmax()}.")
    times = np.asarray(time)
    if times.shape != (n_rows,):
        raise ValueError(f"time must have shape ({n_rows},), one time per row, but it has shape {times.shape}.")
    is_bad = ~np.isfinite(times) if times.dtype.kind in "fMm" else missing_among(times)
    if is_bad.any():
        raise ValueError(f"time is missing or not finite ({times[is_bad.argmax()]}) at row {is_bad.argmax()}.")
    times = as_instants(times)
    if times.dtype.kind not in "iufMm":
        raise TypeError(f"time must hold dates, times or numbers; it starts with {times[:1].tolist()[0]!r}.")
    return times.astype("M8[D]") if times.dtype.kind == "M" and _tick(times.dtype) is None else times


def _in_order(times: np.ndarray, grouping: Grouping) -> np.ndarray:
    """The times as numbers, group after group. One that goes backwards within its group is refused."""
    times = times if grouping.order is None else times[grouping.order]
    plain = times.view(np.int64) if times.dtype.kind in "Mm" else times
    is_back = plain[1:] < plain[:-1]
    is_back[grouping.bounds[1:-1] - 1] = False
    if is_back.any():
        places = np.flatnonzero(is_back)
        rows = np.arange(len(times)) if grouping.order is None else grouping.order
        place = places[rows[places + 1].argmin()]
        within = " in the same group" if len(grouping.bounds) > 2 else ""
        raise ValueError(
            f"time goes backwards at row {rows[place + 1]}: {times[place + 1]} comes after {times[place]}, at row "
            f"{rows[place]}{within}. Sort the rows by time."
        )
    return plain


def _ticks(values: np.ndarray) -> tuple[np.ndarray, Fraction]:
    """The times as int64 ticks whose differences cannot overflow, and the number of ticks in one of their units."""
    if values.dtype.kind == "f":
        power = 61 - math.frexp(float(np.abs(values).max()))[1]
        return np.rint(np.ldexp(values.astype(np.float64), power)).astype(np.int64), Fraction(2) ** power
    if int(values.max()) - int(values.min()) >= 2**63 - 1:
        raise ValueError("time spans more than 2**63 of its units. Give it in a coarser unit.")
    return np.ascontiguousarray(values - values.min() if values.dtype.kind == "u" else values, np.int64), Fraction(1)


def windows_of(window: Any, half_life: Any, min_periods: Any, time: Any, grouping: Grouping) -> Windows:
    """The windows that the arguments describe.

    A number counts rows, unless the times are numbers too: then it is in their unit.
    """
    times = None if time is None else _time_array(time, grouping.bounds[-1])
    tick = _tick(times.dtype) if times is not None and times.dtype.kind in "Mm" else None
    lengths: dict[str, Fraction] = {}  # those that are in the unit of the times
    for name, value in {"window": window, "half_life": half_life}.items():
        if _is_duration(value):
            length = _nanoseconds(name, value)
            if tick is None:
                raise ValueError(f"{name}={value!r} is a duration, so it needs time=, with each row's date or time.")
            lengths[name] = length / tick
        elif times is not None and tick is None and isinstance(value, Real):
            checks.number(name, value, positive=True)
            lengths[name] = Fraction(int(value) if isinstance(value, Integral) else float(value))
    if "window" not in lengths:
        checks.integer("window", window, optional=True)
    if "half_life" not in lengths:
        checks.number("half_life", half_life, positive=True, optional=True)
    checks.integer("min_periods", min_periods, most=np.inf if "window" in lengths else window or np.inf, optional=True)
    ticks, scale = (None, Fraction(1)) if times is None else _ticks(_in_order(times, grouping))
    span = min(math.ceil(lengths["window"] * scale), 2**63 - 1) if "window" in lengths else window and int(window)
    half_life = float(lengths["half_life"] * scale) if "half_life" in lengths else half_life
    return Windows(grouping, span, half_life, ticks, "window" in lengths, "half_life" in lengths, min_periods)
