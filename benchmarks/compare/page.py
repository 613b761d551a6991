"""Write docs/performance.md from the latest results of each topic: `python -m benchmarks.compare.page`.

The page is for someone who is choosing a tool, so it has the peers and every loss, but none of our own targets.
"""

import math
import pickle
from pathlib import Path

from benchmarks.compare import TOPICS, report
from benchmarks.compare.race import LIMIT, Figure
from benchmarks.compare.report import Record, Result
from benchmarks.pages import DOCS, markdown_table, replace_section

RESULTS = Path(__file__).parents[2] / ".benchmarks" / "compare"


def save(topic: str, record: Record, *, is_whole: bool) -> None:
    """Keep a topic's results. Unless they are whole, they only replace the rows of the same names."""
    path = RESULTS / f"{topic}.pickle"
    if not is_whole:
        if not path.exists() or (before := pickle.loads(path.read_bytes())).machine != record.machine:
            return
        newer = {item.name: item for item in record.items}
        record = Record(record.machine, record.versions, [newer.get(item.name, item) for item in before.items])
    RESULTS.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(record))


def _peer_row(result: Result) -> list[str]:
    fastest, *others = sorted(result.peers, key=result.seconds.__getitem__)
    speed = report.ratio(result.speed_over(fastest))
    return [
        result.name,
        report.timing(result.timings["gramfit"]),
        f"{fastest}, {report.timing(result.timings[fastest])}",
        speed if result.speed_over(fastest) >= 1 else f"**{speed}, a loss**",
        ", ".join(f"{name} {report.ratio(result.speed_over(name))}" for name in others),
    ]


def _cost_row(item: Result | Figure) -> list[str]:
    if isinstance(item, Figure):
        return [item.name, report.amount(item), ""]
    yardsticks = [LIMIT] if LIMIT in item.timings else [name for name in item.timings if name != "gramfit"]
    costs = [
        f"{report.ratio(1 / item.speed_over(name))} {'the hardware limit' if name == LIMIT else f'the time of {name}'}"
        for name in yardsticks
    ]
    return [item.name, report.timing(item.timings["gramfit"]), ", ".join(costs)]


def _section(items: list[Result | Figure]) -> str:
    races = [item for item in items if isinstance(item, Result) and item.peers]
    costs = [item for item in items if item not in races and getattr(item, "is_for_users", True)]
    tables = []
    if races:
        header = ["Job", "gramfit", "Fastest peer", "gramfit's speed over it", "Over the other peers"]
        tables.append(markdown_table(header, [_peer_row(result) for result in races]))
    if costs:
        tables.append(markdown_table(["Job", "gramfit", "For comparison"], [_cost_row(item) for item in costs]))
    return "\n\n".join(tables)


def _chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure as Canvas

    results = [result for result in results if result.name.endswith("C order")]
    figure = Canvas(figsize=(11, 2.9), layout="constrained")
    names = ["gramfit", *sorted(results[0].peers, key=lambda name: results[2].seconds[name])]
    for ax, result in zip(figure.subplots(1, len(results), sharey=True), results, strict=True):
        ratios = [result.seconds["gramfit"] / result.seconds.get(name, math.inf) for name in names]
        bars = ax.barh(names, ratios, color=["C3"] + ["0.6"] * len(names[1:]))
        labels = [report.duration(result.seconds[name]) if name in result.seconds else "no answer" for name in names]
        ax.bar_label(bars, labels, padding=3, fontsize="small")
        title = result.name.removesuffix(", C order")
        ax.set(title=title, xlim=(0, 1.5 * max(ratios)), xticks=[], ylim=(len(names) - 0.4, -0.6))
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Speed of a least-squares fit (longer is faster), labelled with its time", fontsize="medium")
    figure.savefig(path, dpi=90)


def write() -> None:
    """Rewrite every table and the chart. All the topics must have been measured on one machine."""
    paths = {topic: RESULTS / f"{topic}.pickle" for topic in TOPICS}
    if missing := [topic for topic, path in paths.items() if not path.exists()]:
        raise SystemExit(f"The page describes one machine, so measure these topics on it too: {', '.join(missing)}.")
    records: dict[str, Record] = {topic: pickle.loads(path.read_bytes()) for topic, path in paths.items()}
    machines = {record.machine for record in records.values()}
    if len(machines) > 1:
        raise SystemExit(f"The results in {RESULTS} come from different machines: {' and '.join(sorted(machines))}")
    versions = {name: version for record in records.values() for name, version in record.versions.items()}
    page = DOCS / "performance.md"
    replace_section(page, "machine", f"{machines.pop()} {report.listed(versions)}")
    for topic, record in records.items():
        replace_section(page, topic, _section(record.items))
    _chart(records["fits"].items, DOCS / "speed.png")


if __name__ == "__main__":
    write()
