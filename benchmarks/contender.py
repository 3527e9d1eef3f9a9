"""One way of doing a row's job, and the environment that it runs in."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    name: str
    # Does the untimed set-up and returns the call to time. It takes a Problem and, for a peer in
    # a row that checks accuracy, a tolerance; the call then returns what the objective takes.
    prepare: Callable[..., Callable]
    package: str = "logitkit"
    environment: str | None = None  # None is the project's own
    tolerance: float = 1e-4  # where the search for the loosest one starts
