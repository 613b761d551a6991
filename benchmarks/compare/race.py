"""Time whole calls side by side: warm, interleaved, on the same data, with their answers checked."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from benchmarks.suite.workloads import settle

FASTEST_PEER = "fastest peer"
LIMIT = "limit"

_ROUNDS = 15
_LEAST_SAMPLES = 3
_TIMED_ONCE = 20  # seconds; beside so long a call, warming up counts for nothing


@dataclass(frozen=True)
class Target:
    """gramfit is at least `faster` times as fast as `against`, or takes at most `within` times as long.

    `against` names an entrant or a yardstick, FASTEST_PEER, or LIMIT: the slowest of the yardsticks named in `limits`.
    """

    against: str
    faster: float | None = None
    within: float | None = None
    plus: float | str = 0.0  # seconds, or the time of this yardstick, that `within` allows on top


@dataclass(frozen=True)
class Race:
    """`entrants["gramfit"]` and its peers each return the same array. `yardsticks` are timed too, but not checked."""

    name: str
    entrants: dict[str, Callable[[], Any]]
    targets: tuple[Target, ...] = ()
    yardsticks: dict[str, Callable[[], Any]] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)  # yardstick: the multiple of its time that bounds the work
    tolerance: float = 1e-6  # of the largest entry of gramfit's answer
    seconds: float = 2.5  # about how long each call is timed for
    rivals: tuple[str, ...] = ()  # the yardsticks that are other tools, so that losing to one is a loss

    @property
    def peers(self) -> list[str]:
        return [*list(self.entrants)[1:], *self.rivals]


@dataclass(frozen=True)
class Figure:
    """Something that is not a time, such as peak memory, with the most that it may be."""

    name: str
    value: float
    unit: str
    most: float = math.inf
    is_for_users: bool = True  # or it only guards against a fault, and stays off the manual's page


class Timing(NamedTuple):
    """The median of a call's samples in seconds, and half their interquartile range as a share of that."""

    median: float
    spread: float

    @staticmethod
    def of(samples: list[float]) -> "Timing":
        low, median, high = np.percentile(samples, [25, 50, 75]).tolist()
        return Timing(median, (high - low) / 2 / median)


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def disagreement(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, over the largest entry. It is NaN if either holds a NaN: no answer agrees with none."""
    return np.max(np.abs(found - expected)) / np.max(np.abs(expected))


def run(race: Race, *, quick: bool = False) -> dict[str, Timing]:
    """Each call's median time. Slow calls sit out some rounds, evenly spread, which a median does not punish."""
    expected = np.asarray(race.entrants["gramfit"]())
    slow = {}
    for name, call in list(race.entrants.items())[1:]:
        start = time.perf_counter()
        found = call()
        if (taken := time.perf_counter() - start) > _TIMED_ONCE:
            slow[name] = taken
        error = disagreement(np.asarray(found, float).reshape(expected.shape), expected)
        if not error <= race.tolerance:
            raise AssertionError(f"{race.name}: {name} differs from gramfit by {error:.1e}")
    calls = race.entrants | race.yardsticks
    first = {name: slow.get(name) or _seconds(call, 1) for name, call in calls.items()}
    spacing = {
        name: min(_ROUNDS // _LEAST_SAMPLES, math.ceil(own * _ROUNDS / race.seconds)) for name, own in first.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for round_number in range(0 if quick else _ROUNDS):
        for name, call in calls.items():
            if round_number % spacing[name] == 0 and first[name] < _TIMED_ONCE:
                settle()
                repeats = max(1, int(0.005 / first[name]))
                if first[name] < 0.05:  # a core that slept needs a moment to wake
                    _seconds(call, repeats)
                samples[name].append(_seconds(call, repeats))
    timings = {name: Timing.of(own or [first[name]]) for name, own in samples.items()}
    if race.limits:
        timings[LIMIT] = Timing(max(timings[name].median * multiple for name, multiple in race.limits.items()), 0.0)
    return timings
