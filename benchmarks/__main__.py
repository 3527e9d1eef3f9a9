"""Time logitkit against its fastest peers, and print the figures as Markdown."""

import argparse
import sys
from pathlib import Path

from . import cache, report
from .environments import Failure, ask
from .race import calibrate_peers, time_ours, time_peers
from .rows import GROUPS, ROWS, Limit, Race


def _make_data(row: Race | Limit) -> None:
    if not row.problem.folder.exists():
        ask("make", row)


def _prepare(row: Race | Limit, fastest_only: bool) -> str:
    try:
        _make_data(row)
        outcomes = calibrate_peers(row, fastest_only) if isinstance(row, Race) else {}
    except Failure as failure:
        return str(failure)
    return "; ".join(f"{peer} {outcome}" for peer, outcome in outcomes.items()) or "ready"


def _run(row: Race | Limit, arguments: argparse.Namespace) -> dict:
    _make_data(row)
    if isinstance(row, Limit):
        return {"figures": ask("measure", row)}
    ours = time_ours(row)  # first, so that the peers are held to its answer if that is the best
    recorded = cache.read("results").get(row.name, {})
    if arguments.ours and "peers" in recorded:
        return {"ours": ours, "peers": recorded["peers"], "earlier_peers": True}
    return {"ours": ours, "peers": time_peers(row, arguments.fastest)}


def _arguments() -> argparse.Namespace:
    listing = "\n\n".join(
        f"{name}: {' '.join(row.name for row in group)}" for name, group in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", help="rows or groups, listed below (default: all)")
    add("--prepare", action="store_true", help="time nothing: make data, install and calibrate")
    add("--fastest", action="store_true", help="use only the peer that was fastest last time")
    add("--ours", action="store_true", help="time logitkit alone, against the recorded peers")
    add("--recorded", action="store_true", help="run nothing: print the recorded figures")
    add("--chart", type=Path, metavar="PATH", help="run nothing: draw the recorded ratios")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - {*GROUPS, *ROWS}:
        parser.error(f"no row or group {', '.join(sorted(unknown))}\n\n{listing}")
    return arguments


def main() -> None:
    arguments = _arguments()
    chosen = [GROUPS.get(name) or [ROWS[name]] for name in arguments.rows or GROUPS]
    rows = {row.name: row for group in chosen for row in group}
    if arguments.prepare:
        for name, row in rows.items():
            print(f"{name}: {_prepare(row, arguments.fastest)}", flush=True)
        return
    if not (arguments.recorded or arguments.chart):
        for name, row in rows.items():
            try:
                result = _run(row, arguments)
            except Failure as failure:
                result = {"failure": str(failure)}
            cache.write("results", cache.read("results") | {name: result})
            print(report.progress(name, result), file=sys.stderr, flush=True)
    recorded = cache.read("results")
    results = {name: recorded[name] for name in rows if name in recorded}
    if arguments.chart:
        from .chart import draw

        draw(results, arguments.chart)
    else:
        print(report.markdown(results))


main()
