"""A survey's variance by linearisation (Binder 1983), with the conventions of R's `svyglm`.

Each stratum adds its factor times the scatter of its n units' scores about their mean:
Σ zz' - (Σ z)(Σ z)' / n. A unit without fitted rows has z = 0, and so counts in n alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.formula.roles import Roles
from logitkit.formula.survey import Survey
from logitkit.inference import robust
from logitkit.solve.maximum import Optimum


@dataclass(frozen=True)
class SurveyCounts:
    """In the whole data, and with fitted rows. Without clusters, a unit is a row."""

    strata: int
    units: int
    strata_used: int
    units_used: int

    @property
    def df(self) -> int:
        """The design's own, before any are spent on coefficients."""
        return self.units_used - self.strata_used

    def describe(self, roles: Roles, df: float) -> str:
        def counted(whole: int, used: int, noun: str) -> str:
            return f"{whole:,} {noun}" if used == whole else f"{whole:,} {noun}, {used:,} used"

        parts = ["robust"]
        if roles.cluster is not None:
            clusters = counted(self.units, self.units_used, "clusters")
            parts = [f"clustered by {roles.cluster} ({clusters})"]
        if roles.strata is not None:
            strata = counted(self.strata, self.strata_used, "strata")
            parts.append(f"stratified by {roles.strata} ({strata})")
        if roles.fpc is not None:
            parts.append(f"corrected for the finite population by {roles.fpc}")
        return ", ".join([*parts, f"with t and F on {df:,.0f} degrees of freedom"])


def whole_counts(survey: Survey) -> tuple[int, int]:
    """Its strata and its units."""
    return int(np.count_nonzero(survey.n_units)), int(survey.n_units.sum())


def survey_meat(optimum: Optimum, survey: Survey, clustered: bool) -> tuple[Floats, SurveyCounts]:
    """The sandwich's middle factor."""
    design, n_units = optimum.objective.design, survey.n_units
    used = np.ones(1, bool)
    if survey.strata is not None:
        used = design.source.sum(lambda b: np.bincount(_strata_of(b), minlength=len(n_units))) > 0
    factors = survey.variance_factors(used)
    scaled = _with_scores_scaled(optimum, np.sqrt(factors))
    if clustered:
        meat, units_used = robust.cluster_meat(scaled, robust.clusters_of)
    else:
        meat, units_used = robust.row_meat(scaled, "hc0", sampling=True), design.n_rows
    if survey.strata is not None:  # a single stratum's scores add up to zero
        scaled = _with_scores_scaled(optimum, np.sqrt(factors / np.maximum(n_units, 1)))
        meat -= robust.cluster_meat(scaled, _strata_of, len(n_units))[0]
    return meat, SurveyCounts(*whole_counts(survey), int(used.sum()), units_used)


def _strata_of(block: Block) -> Ints:
    assert block.stratum is not None
    return block.stratum


def _with_scores_scaled(optimum: Optimum, by_stratum: Floats) -> Optimum:
    def scaled(block: Block) -> Block:
        scale = by_stratum[0] if block.stratum is None else by_stratum[block.stratum]
        return block.replace(weight=block.weights() * scale)

    design = optimum.objective.design
    design = replace(design, source=design.source.derive(scaled))
    return replace(optimum, objective=optimum.objective.but(design=design))
