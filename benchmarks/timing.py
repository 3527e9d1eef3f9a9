"""Clocks: each returns the seconds that it measured and the call's last answer."""

import math
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

MIN_CALLS = 3
MIN_SECONDS = 1.0


class SelfTimed(NamedTuple):
    """The answer of a call that ran in another program, and was timed there."""

    seconds: float


def once(call, cap=0.0):
    """One call. Past `cap` seconds the alarm ends the process, even inside compiled code."""
    if cap:
        signal.setitimer(signal.ITIMER_REAL, cap)
    start = perf_counter()
    answer = call()
    seconds = perf_counter() - start
    if cap:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return answer.seconds if isinstance(answer, SelfTimed) else seconds, answer


def warm_median(call, cap=0.0, rival=math.inf):
    """A slow call that takes half as long again as a `rival` did is not worth repeating."""
    once(call, cap)
    times, end = [], perf_counter() + MIN_SECONDS
    while len(times) < MIN_CALLS or perf_counter() < end:
        seconds, answer = once(call)
        times.append(seconds)
        if min(times) > max(1.5 * rival, MIN_SECONDS / 2):
            break
    return median(times), answer


def per_step(descend):
    """A long descent less a short one, which cancels what a fit costs besides its steps."""
    short, few = warm_median(lambda: descend(2))
    long, many = warm_median(lambda: descend(22))
    return (long - short) / (many - few), None


def plain_read(X) -> float:
    """Seconds to read each byte of X once, on all cores unless one alone is quicker."""
    arrays = [X.data, X.indices] if sp.issparse(X) else [X.ravel("K")]
    cores = os.cpu_count()
    parts = [part for array in arrays for part in np.array_split(array.view(np.uint8), cores)]
    with ThreadPoolExecutor(cores) as pool:
        return min(
            once(lambda over=over: list(over(np.ndarray.max, parts)))[0]
            for over in [pool.map, map] * 7
        )
