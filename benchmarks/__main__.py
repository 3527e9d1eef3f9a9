"""Time logitkit against its fastest peers, and print the figures as Markdown."""

import argparse
import sys
from pathlib import Path

from . import cache, report
from .environments import Failure, ask
from .race import time_ours, time_peers
from .rows import GROUPS, ROWS, Limit, Race


def _run(row: Race | Limit, ours_only: bool, recorded: dict) -> dict:
    if not row.problem.folder.exists():
        ask("make", row)
    if isinstance(row, Limit):
        return {"figures": ask("measure", row)}
    ours = time_ours(row)  # first, so that the peers are held to its answer if that is the best
    if ours_only and "peers" in recorded:
        return {"ours": ours, "peers": recorded["peers"], "earlier_peers": True}
    return {"ours": ours, "peers": time_peers(row, recorded.get("peers", {}))}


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
    if not (arguments.recorded or arguments.chart):
        for name, row in rows.items():
            try:
                result = _run(row, arguments.ours, cache.read("results").get(name, {}))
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
