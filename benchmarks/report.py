"""Results as Markdown."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from .limits import Figure
from .rows import GROUPS, ROWS

TITLES = {
    "fits": "Fits",
    "jobs": "Whole jobs",
    "scripts": "A whole script",
    "designs": "Ordinal, matched and mixed models",
    "untuned": "Other shapes of data",
    "limits": "Memory, serving and the first call",
}
RACE_HEADER = ["row", "what", "logitkit", "fastest peer", "its time", "ratio", "target", "met"]
LIMIT_HEADER = ["row", "measure", "logitkit", "limit", "met"]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _time(entry: dict) -> str:
    return entry.get("failure") or f"{_number(entry['seconds'] * 1e3)} ms"


def fastest_peer(result: dict) -> str | None:
    times = {name: p["seconds"] for name, p in result.get("peers", {}).items() if "seconds" in p}
    return min(times, key=times.get, default=None)


def ratio(result: dict) -> float | None:
    peer = fastest_peer(result)
    if peer and "seconds" in result["ours"]:
        return result["peers"][peer]["seconds"] / result["ours"]["seconds"]
    return None


def _race_cells(name: str, result: dict) -> list[str]:
    ours, peer, times = result.get("ours", result), fastest_peer(result), ratio(result)
    target = ROWS[name].target
    met = "yes" if times and times >= target else "**no**"
    if ours.get("inaccurate"):
        met = f"**no**: {ours['gap']:.0e} above the optimum"
    mark = " †" if result.get("earlier_peers") else ""
    return [
        f"`{name}`",
        ROWS[name].about,
        _time(ours),
        peer or "none",
        _time(result["peers"][peer]) + mark if peer else "",
        f"**{times:.{2 if times < 2 else 1}f}×**{mark}" if times else "",
        f"{target:g}×",
        met,
    ]


def _reads(result: dict) -> str:
    ours = result.get("ours", {})
    return f"{ours['seconds'] / ours['read']:,.0f}" if "read" in ours else ""


def _limit_cells(name: str, result: dict) -> list[list[str]]:
    if "failure" in result:
        return [[f"`{name}`", "", result["failure"], "", "**no**"]]
    lines = []
    for what, value, unit, limit in map(Figure._make, result["figures"]):
        verdict = (
            [f"{limit:,} {unit}", "yes" if value <= limit else "**no**"] if limit else [""] * 2
        )
        lines.append([f"`{name}`", what, f"{_number(value)} {unit}", *verdict])
    return lines


def _table(header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in row)} |" for row in rows)


def _setting(results: dict) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    ours = [f"{package} {version(package)}" for package in ("logitkit", "numpy", "numba")]
    peers = [peer for result in results.values() for peer in result.get("peers", {}).values()]
    packages = sorted({peer["package"] for peer in peers if "package" in peer})
    return (
        f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, {', '.join(ours)}."
    ) + (f" Peers: {', '.join(packages)}." if packages else "")


def progress(name: str, result: dict) -> str:
    """One line with every contender's time."""
    if "peers" not in result:
        return f"{name}: " + "; ".join(" ".join(line[1:3]) for line in _limit_cells(name, result))
    entries = {"logitkit": result["ours"]} | result["peers"]
    return f"{name}: " + "; ".join(f"{who} {_time(entry)}" for who, entry in entries.items())


def _races(results: dict) -> list[str]:
    header, lines = RACE_HEADER, [_race_cells(name, result) for name, result in results.items()]
    reads = [_reads(result) for result in results.values()]
    if any(reads):
        header = [*header, "reads"]
        lines = [[*line, cell] for line, cell in zip(lines, reads, strict=True)]
    paragraphs = [_table(header, lines)]
    if any(result.get("earlier_peers") for result in results.values()):
        paragraphs.append("† The peer's time is from an earlier run.")
    notes = [
        f"- `{name}`, {peer}: {entry['failure']}"
        for name, result in results.items()
        for peer, entry in result.get("peers", {}).items()
        if "failure" in entry
    ]
    if notes:
        paragraphs += ["Peers that did not count:", "\n".join(notes)]
    return paragraphs


def _limits(results: dict) -> list[str]:
    lines = [line for name, result in results.items() for line in _limit_cells(name, result)]
    return [_table(LIMIT_HEADER, lines)]


def markdown(results: dict) -> str:
    """A table for each group, under the heading that it has in docs/benchmarks.md."""
    paragraphs = [_setting(results)]
    for group, rows in GROUPS.items():
        if chosen := {row.name: results[row.name] for row in rows if row.name in results}:
            describe = _limits if group == "limits" else _races
            paragraphs += [f"## {TITLES[group]}", *describe(chosen)]
    return "\n\n".join(paragraphs)
