"""Timings as text, with a verdict on each target."""

import math
import platform
from dataclasses import dataclass

from benchmarks.compare.limits import THREADS
from benchmarks.compare.race import FASTEST_PEER, LIMIT, Figure, Target, Timing
from gramfit._kernels.native.target import LEVEL


@dataclass(frozen=True)
class Result:
    name: str
    timings: dict[str, Timing]
    peers: list[str]
    targets: tuple[Target, ...]
    rivals: tuple[str, ...]

    @property
    def seconds(self) -> dict[str, float]:
        return {name: timing.median for name, timing in self.timings.items()}

    def verdict(self, target: Target) -> str:
        name = target.against
        if name == FASTEST_PEER:  # of those that give the same answer
            name = min(set(self.peers) - set(self.rivals), key=self.seconds.__getitem__)
        if name not in self.seconds:
            return f"{name} is not installed"
        ours, theirs = self.seconds["gramfit"], self.seconds[name]
        if target.within is not None:
            extra = self.seconds[target.plus] if isinstance(target.plus, str) else target.plus
            allowed = f", plus {target.plus if isinstance(target.plus, str) else duration(extra)}" if extra else ""
            of_what = "the limit" if name == LIMIT else f"the time of {name}"
            text = f"{ours / theirs:.2f}× {of_what} (at most {target.within:g}{allowed})"
            return text if ours <= theirs * target.within + extra else f"MISSED: {text}"
        text = f"{ratio(theirs / ours)} as fast as {name}"
        if target.faster is None:
            return text
        text += f" (at least {target.faster:g})"
        if theirs >= ours * target.faster:
            return text
        is_beyond_reach = theirs / target.faster < self.seconds.get(LIMIT, 0)
        return f"MISSED: {text}" + (", which the limit rules out" if is_beyond_reach else "")

    def speed_over(self, name: str) -> float:
        return self.seconds[name] / self.seconds["gramfit"]

    def _peer(self, name: str) -> str:
        text = f"{name} {ratio(self.speed_over(name))}{_spread(self.timings[name])}"
        return text if self.speed_over(name) >= 1 else f"LOSS: {text}"

    def cells(self) -> list[str]:
        others, verdicts = ", ".join(map(self._peer, self.peers)), "; ".join(map(self.verdict, self.targets))
        return [self.name, timing(self.timings["gramfit"]), others, verdicts]


@dataclass(frozen=True)
class Record:
    """One topic's results, with what they were measured on."""

    machine: str
    versions: dict[str, str | None]
    items: list[Result | Figure]


def _spread(timing: Timing) -> str:
    return f" ±{timing.spread:.0%}" if timing.spread else ""


def ratio(value: float) -> str:
    return f"{value:,.0f}×" if value >= 20 else f"{value:.1f}×" if value >= 2 else f"{value:.2f}×"


def duration(seconds: float) -> str:
    unit, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1])
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def timing(found: Timing) -> str:
    return duration(found.median) + _spread(found)


def amount(figure: Figure) -> str:
    decimals = 0 if figure.value >= 100 or isinstance(figure.value, int) else 2
    return f"{figure.value:,.{decimals}f} {figure.unit}".replace(" ×", "×")


def cells(item: Result | Figure) -> list[str]:
    """Its name, gramfit's figure, the peers' times over gramfit's, and the targets."""
    if isinstance(item, Result):
        return item.cells()
    target = f"at most {item.most:g}" if math.isfinite(item.most) else ""
    return [item.name, amount(item), "", f"MISSED: {target}" if item.value > item.most else target]


def machine() -> str:
    from cpuinfo import get_cpu_info  # comes with pytest-benchmark
    from llvmlite.binding import get_host_cpu_name
    from threadpoolctl import threadpool_info  # comes with scikit-learn

    cpu = f"{get_cpu_info().get('brand_raw', platform.machine())} ({get_host_cpu_name()})"
    libraries = [info for info in threadpool_info() if info["user_api"] == "blas"]
    blas = " and ".join(
        sorted({f"{info['internal_api']} {info.get('architecture', '')}".strip() for info in libraries})
    )
    return (
        f"The CPU is an {cpu} with {THREADS} threads. gramfit runs its {LEVEL.name} kernels, the BLAS is "
        f"{blas or 'unknown'}, and Python is {platform.python_version()}."
    )


def listed(versions: dict[str, str | None]) -> str:
    """A sentence of the packages' versions, and one of those that are missing."""
    present = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    missing = ", ".join(name for name, version in versions.items() if version is None)
    return f"The packages are {present}." + (f" These are not installed, so not timed: {missing}." if missing else "")
