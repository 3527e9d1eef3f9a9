"""One contender's process: `python -m benchmarks.worker REQUEST_JSON REPLY_FILE`."""

import json
import sys
import warnings
from functools import cache
from pathlib import Path

from .accuracy import ALLOWED_GAP, gap
from .rows import ROWS
from .timing import once, plain_read

STEP = 10**0.5  # between tolerances
LOOSEST, TIGHTEST = 1e6, 1e-14


def make(row):
    row.problem.make()


def measure(row):
    return row.measure(row.problem)


def solve_tightly(row):
    """The optimum according to the row's first peer, in float64 whatever the data's type."""
    peer, problem = row.peers[0], row.problem
    problem.X = problem.X.astype(float, copy=False)
    seconds, answer = once(peer.prepare(problem, peer.tolerance * 1e-4))
    return {"optimum": row.objective(problem, answer), "seconds": seconds}


def calibrate(row, name, optimum, cap):
    """The loosest tolerance at which a peer reaches the optimum, or None."""
    peer = row.contender(name)

    def tolerance(notch):
        return float(f"{peer.tolerance / STEP**notch:.0e}")

    @cache
    def reaches(notch):
        _, answer = once(peer.prepare(row.problem, tolerance(notch)), cap)
        return gap(row.objective(row.problem, answer), optimum) <= ALLOWED_GAP[row.objective]

    notch = 0
    while not reaches(notch):
        notch += 2
        if tolerance(notch) < TIGHTEST:
            return None
    while tolerance(notch) < LOOSEST and reaches(notch - 1):
        notch -= 1
    return tolerance(notch)


def time(row, name, tolerance=None, **patience):
    settings = [] if tolerance is None else [tolerance]
    seconds, answer = row.clock(row.contender(name).prepare(row.problem, *settings), **patience)
    reply = {"seconds": seconds}
    if row.objective:
        reply["objective"] = row.objective(row.problem, answer)
        if name == "logitkit":
            reply["read"] = plain_read(row.problem.X)
    return reply


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    request = json.loads(sys.argv[1])
    actions = {each.__name__: each for each in (make, measure, solve_tightly, calibrate, time)}
    reply = actions[request.pop("action")](ROWS[request.pop("row")], **request)
    Path(sys.argv[2]).write_text(json.dumps(reply))
