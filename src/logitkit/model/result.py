"""What a fit leaves behind, and how its parameters are named and ordered."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.estimate import Estimate
from logitkit.inference.profile import Profile
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats
from logitkit.model.rows import Rows
from logitkit.solve.maximum import Maximum, Optimum
from logitkit.solve.objective import Objective

if TYPE_CHECKING:
    from logitkit.model.penalised import Penalty


@dataclass
class Result:
    """What a fit found. All of it is saved with the model."""

    estimate: Estimate
    stats: Stats
    separation: Separation | None = None
    penalty: "Penalty | None" = None
    #: With gradient descent: the mean cost at each step from zero on, and the rate used.
    costs: Floats | None = None
    learning_rate: float | None = None
    converged: bool = True
    notices: list[str] = field(default_factory=list)
    #: What must be known before the coefficients are read, besides separation and dropped columns.
    warnings: list[str] = field(default_factory=list)
    #: Where the errors come from: "model", "hc0" to "hc3", "sampling" or "cluster".
    cov: str = "model"
    clusters: int | None = None
    #: What `prevalence=` added to the intercept.
    prevalence_shift: float = 0.0
    #: These two cost rounds over the rows, so they wait for their first use or `Model.finish`.
    profile: Profile | None = None
    digest: Floats | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"warnings": []} | state)


@dataclass
class Training:
    """What it takes to refit on the training rows. None of it is saved."""

    rows: Rows
    #: The likelihood of the centred rows, without any penalty.
    objective: Objective
    #: A theta and that objective's loss there, by which to notice a change in the rows.
    probe: Floats
    probe_loss: float
    #: For an unpenalised fit: the maximum, and the optimum that the estimate came from.
    maximum: Maximum | None = None
    optimum: Optimum | None = None


def parameter_names(rows_or_model: Any, equations: int) -> list[Any]:
    """The labels of `model.coef`: terms or, for several classes, (class, term) pairs."""
    names, outcome = rows_or_model.encoding.names, rows_or_model.outcome
    if outcome.kind != "multinomial":
        return list(names)
    return [(label, name) for label in outcome.classes[-equations:] for name in names]


def parameter_places(encoding: Any, equations: int) -> Any:
    """Where each of those is in theta."""
    if equations == 1:
        return encoding.slots
    return (encoding.width * np.arange(equations)[:, None] + encoding.slots).ravel()
