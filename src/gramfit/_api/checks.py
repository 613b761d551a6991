"""Checks on arguments, with messages that name the argument and the value."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.basis.faults import all_finite
from .._core.passes.rows import Rows
from .._errors import listing, warn
from .._sources.arrays import numbers

WEIGHT_KINDS = ("precision", "frequency")
ACCURACIES = ("auto", "fast", "extended")
SCALES = (None, "standard", "range")
INTERVAL_KINDS = ("observation", "mean")

# Python's own types come first, since the test for an abstract class is slow.
_FLAGS = bool, np.bool_
_INTEGERS = int, Integral
_REALS = float, int, Real


def choice(name: str, value: Any, options: Sequence[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def flag(name: str, value: Any) -> None:
    if not isinstance(value, _FLAGS):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def integer(name: str, value: Any, *, least: int = 1, most: float = math.inf, optional: bool = False) -> None:
    if value is None and optional:
        return
    is_integer = isinstance(value, _INTEGERS) and not isinstance(value, bool)
    if not is_integer or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        message = f"{name} must be an integer {bounds}{', or None' if optional else ''}; got {value!r}."
        raise ValueError(message) if is_integer else TypeError(message)


def number(name: str, value: Any, *, positive: bool = False, most: float = math.inf, optional: bool = False) -> None:
    """Require a finite number that is at least 0, or above it if `positive`."""
    if (type(value) is float and 0 < value < most) or (value is None and optional):
        return
    is_number = isinstance(value, _REALS) and not isinstance(value, bool)
    if not is_number or not (math.isfinite(value) and 0 <= value <= most) or (positive and value == 0):
        bounds = ("above 0" if positive else "of at least 0") + ("" if most == math.inf else f" and at most {most}")
        message = f"{name} must be a finite number {bounds}{', or None' if optional else ''}; got {value!r}."
        raise ValueError(message) if is_number else TypeError(message)


def finite_array(name: str, values: Any) -> np.ndarray:
    array = numbers(values, name).astype(np.float64)
    if not all_finite(array):
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        raise ValueError(f"{name} contains NaN or infinity at position {listing(place.tolist())}.")
    return array


def positions(name: str, keys: Any, labels: Sequence[str] | None, count: int) -> list[int]:
    """One or more keys, each a position or a label, as distinct positions among `count` things."""
    keys = [keys] if isinstance(keys, str | Integral) else keys
    if not hasattr(keys, "__iter__"):
        raise TypeError(f"{name} must be names or positions; got {keys!r}.")
    index = {label: position for position, label in enumerate(labels or ())}
    result = []
    for key in keys:
        if isinstance(key, str):
            if key not in index:
                known = f"the names are {listing(labels)}" if labels else "the data has no column names"
                raise ValueError(f"{name} names {str(key)!r}, but {known}.")
            result.append(index[key])
        elif not isinstance(key, Integral) or isinstance(key, bool):
            raise TypeError(f"{name} must be names or positions; got {key!r}.")
        elif not -count <= int(key) < count:
            raise ValueError(f"{name} asks for position {key}, but there are only {count} (n_features = {count}).")
        else:
            result.append(int(key) % count)
    if not result or len(set(result)) < len(result):
        raise ValueError(f"{name} must pick at least one item, and none twice; got {list(keys)!r}.")
    return result


def same_inputs(owner: str, rows: Rows, expansion: Expansion) -> None:
    """Require the columns that `owner` was fitted on, in the same order."""
    names, count, seen, n_seen = rows.names, rows.n_inputs, expansion.input_names, expansion.n_inputs
    if (names is None) != (seen is None):
        # A frame that is only numbered has no names, but its labels still show a change of order.
        numbering = tuple(map(str, range(count)))
        if rows.is_numbered and seen is not None and all(map(str.isdigit, seen)):
            names = numbering
        elif names is not None and count == n_seen and set(names) == set(numbering) and names != numbering:
            seen = numbering
    if names is not None and seen is not None and names != seen:
        problem = "Feature names must be in the same order as they were in fit.\n"
        if set(names) != set(seen):
            groups = {
                "unseen at fit time": set(names) - set(seen),
                "seen at fit time, yet now missing": set(seen) - set(names),
            }
            problem = "".join(
                f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in sorted(group)[:5])
                for title, group in groups.items()
                if group
            )
        raise ValueError(
            f"The feature names should match those that were passed during fit.\n{problem}"
            f"Fitted on: {listing(seen)}. Given: {listing(names)}."
        )
    if count != n_seen:
        raise ValueError(f"X has {count} features, but {owner} is expecting {n_seen} features as input.")
    if names is None and seen is not None:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names", UserWarning)
    elif names is not None and seen is None:
        warn(f"X has feature names, but {owner} was fitted without feature names", UserWarning)


def same_targets(given: Any, fitted: Any) -> None:
    """Refuse targets that have the fitted ones' names in other places. Either may be None."""
    given, fitted = ([] if names is None else list(map(str, names)) for names in (given, fitted))
    if any(name != own and name in fitted for name, own in zip(given, fitted, strict=False)):
        raise ValueError(f"The targets differ in their order: {listing(given)} against {listing(fitted)}.")


def random_source(random_state: Any) -> np.random.Generator:
    """A generator from a seed, a Generator, a RandomState or None."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    elif not isinstance(random_state, np.random.Generator):
        integer("random_state", random_state, least=0, optional=True)
    return np.random.default_rng(random_state)


def tail_probability(level: Any, name: str = "level") -> float:
    """The probability on each side of a central interval."""
    number(name, level, positive=True)
    if level >= 1:
        raise ValueError(f"{name} must be a probability below 1, such as 0.95; got {level!r}.")
    return (1 - level) / 2


def period(name: str, value: Any) -> tuple[float, float] | bool:
    """The two ends of a cycle, True for a column's own range, or False for none."""
    if value is None or isinstance(value, _FLAGS):
        return bool(value)
    if (ends := finite_array(name, value)).shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"{name} must be True, or the two ends of the cycle with the lower first; got {value!r}.")
    return float(ends[0]), float(ends[1])


def target_position(target: Any, names: Sequence[str] | None, count: int) -> int:
    """The position of the one target that a question is about. None will do if there is only one."""
    if target is None and count > 1:
        raise ValueError(f"This is for one target, and the fit has {count}: pick one with target=.")
    return positions("target", [target or 0], names, count)[0]


def column_name(name: str, value: Any) -> None:
    """Refuse anything but text or None."""
    if not isinstance(value, str | None):
        raise TypeError(f"{name} must be a column name; got {type(value).__name__}.")
