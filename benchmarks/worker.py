"""One contender's process: `python -m benchmarks.worker REQUEST_JSON REPLY_FILE`."""

import json
import os
import signal
import sys
import warnings
from functools import cache
from pathlib import Path
from time import process_time

from .accuracy import ALLOWED_GAP, gap
from .datasets import ARRAYS
from .rows import ROWS
from .timing import plain_read

STEP = 10**0.5  # between tolerances
LOOSEST, TIGHTEST = 1e6, 1e-14


def make(row):
    row.problem.make()


def measure(row):
    return row.measure(row.problem)


def solve_tightly(row):
    """The optimum according to the row's first peer, in float64 whatever the data's type."""
    peer, problem = row.peers[0], row.problem
    if problem.name in ARRAYS:
        problem.X = problem.X.astype(float, copy=False)
    fit = peer.prepare(problem, peer.tolerance * 1e-4)
    start = process_time()
    answer = fit()
    seconds = process_time() - start
    return {"optimum": row.objective(problem, answer), "seconds": seconds}


def calibrate(row, name, optimum, cap):
    """The loosest tolerance at which a peer reaches the optimum, or None."""
    peer = row.contender(name)

    def tolerance(notch):
        return float(f"{peer.tolerance / STEP**notch:.0e}")

    @cache
    def reaches(notch):
        fit = peer.prepare(row.problem, tolerance(notch))
        # The cap is on CPU time, so that a busy machine cannot disqualify a peer for good.
        signal.setitimer(signal.ITIMER_PROF, cap * os.cpu_count())
        answer = fit()
        signal.setitimer(signal.ITIMER_PROF, 0)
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
        if name == "logitkit" and row.problem.name in ARRAYS:
            reply["read"] = plain_read(row.problem.X)
    return reply


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    request = json.loads(sys.argv[1])
    actions = {each.__name__: each for each in (make, measure, solve_tightly, calibrate, time)}
    reply = actions[request.pop("action")](ROWS[request.pop("row")], **request)
    Path(sys.argv[2]).write_text(json.dumps(reply))
