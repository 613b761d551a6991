"""Time whole calls side by side: warm, interleaved, on the same data, with their answers checked."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.suite.workloads import settle

FASTEST_PEER = "fastest peer"
LIMIT = "limit"

_ROUNDS = 15
_TIMED_ONCE = 20  # seconds; beside so long a call, warming up counts for nothing


@dataclass(frozen=True)
class Target:
    """gramfit is at least `faster` times as fast as `against`, or takes at most `within` times as long.

    `against` names an entrant or a yardstick, FASTEST_PEER, or LIMIT: the slowest of the yardsticks named in `limits`.
    """

    against: str
    faster: float | None = None
    within: float | None = None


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


@dataclass(frozen=True)
class Figure:
    """Something that is not a time, such as peak memory, with the most that it may be."""

    name: str
    value: float
    unit: str
    most: float = math.inf


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def disagreement(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, over the largest entry. It is NaN if either holds a NaN: no answer agrees with none."""
    return np.max(np.abs(found - expected)) / np.max(np.abs(expected))


def run(race: Race, *, quick: bool = False) -> dict[str, float]:
    """Each call's best time in seconds. Slow calls sit out some rounds, evenly spread."""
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
    best = {name: slow.get(name) or _seconds(call, 1) for name, call in calls.items()}
    spacing = {name: min(_ROUNDS, math.ceil(first * _ROUNDS / race.seconds)) for name, first in best.items()}
    for round_number in range(0 if quick else _ROUNDS):
        for name, call in calls.items():
            if round_number % spacing[name] == 0 and best[name] < _TIMED_ONCE:
                settle()
                for _ in range(2 if best[name] < 0.05 else 1):  # a core that slept needs a moment to wake
                    best[name] = min(best[name], _seconds(call, max(1, int(0.005 / best[name]))))
    if race.limits:
        best[LIMIT] = max(best[name] * multiple for name, multiple in race.limits.items())
    return best
