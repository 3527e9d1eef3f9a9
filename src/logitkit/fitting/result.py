"""What a fit finds, and what it keeps in order to refit."""

from dataclasses import dataclass, field
from typing import Literal

from logitkit.arrays import Floats
from logitkit.data.design import DesignMatrix
from logitkit.data.sets import SetCounts
from logitkit.fitting.splitter import Splitter
from logitkit.formula.encoded import Rows
from logitkit.inference.estimate import Estimate
from logitkit.inference.mixed import RandomFit
from logitkit.inference.profile import Profile
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats
from logitkit.inference.survey import SurveyCounts
from logitkit.solve.maximum import Maximum, Optimum
from logitkit.solve.objective import Objective

_SCALED = {
    "numeric": "standardised numbers and unscaled 0/1 columns",
    True: "standardised columns",
    False: "unscaled columns",
}


@dataclass(frozen=True)
class Penalty:
    alpha: float
    l1_ratio: float
    standardize: bool | Literal["numeric"]
    #: How many slopes there are, how many are not zero, and how many are held by a bound.
    slopes: int
    nonzero: int
    at_bounds: int | None = None
    #: With alpha="cv": the rule, the number of folds, and the held-out log loss at each alpha.
    rule: str | None = None
    folds: int | None = None
    alphas: Floats | None = None
    cv_mean: Floats | None = None
    cv_se: Floats | None = None
    #: Alphas by coefficients, in the order of `model.coef`; None if it would be too large.
    path: Floats | None = None

    def describe(self, cv: int | Splitter | None = None) -> str:
        parts = []
        if self.alpha:
            mixed = f"elastic net (l1_ratio {self.l1_ratio:g})"
            kind = {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, mixed)
            parts.append(f"{kind} on {_SCALED[self.standardize]}, alpha {self.alpha:.4g}")
        if self.folds:
            rule = "the best" if self.rule == "best" else "within one standard error of the best"
            folds = f"{self.folds}-fold cross-validation"
            if isinstance(cv, Splitter):
                folds = f"splits by {cv.describe()}"
            parts[0] += f" ({rule} in {folds})"
        if self.l1_ratio and self.alpha:
            parts.append(f"{self.nonzero:,} of {self.slopes:,} slopes are not zero")
        if self.at_bounds is not None:
            parts.append(f"bounds hold {self.at_bounds:,} of {self.slopes:,} slopes")
        return "; ".join(parts) or "none"


@dataclass
class Result:
    """What a fit found. All of it is saved with the model."""

    estimate: Estimate
    stats: Stats
    separation: Separation | None = None
    penalty: Penalty | None = None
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
    #: With a survey's errors, which are "sampling" or "cluster".
    survey: SurveyCounts | None = None
    #: What `prevalence=` added to the intercept.
    prevalence_shift: float = 0.0
    sets: SetCounts | None = None
    random: RandomFit | None = None
    #: These two cost rounds over the rows, so they wait for their first use, or until saved.
    profile: Profile | None = None
    digest: Floats | None = None


@dataclass
class Training:
    """What it takes to refit on the training rows. None of it is saved."""

    rows: Rows
    #: The rows, centred.
    design: DesignMatrix
    #: Their likelihood, without any penalty.
    objective: Objective
    #: A theta and that objective's loss there, by which to notice a change in the rows.
    probe: Floats
    probe_loss: float
    #: For an unpenalised fit: the maximum, and the optimum that the estimate came from.
    maximum: Maximum | None = None
    optimum: Optimum | None = None
