"""The fitted model as users hold it. Each method hands its work to the module that owns it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from logitkit.analysis import (
    coefficients,
    comparison,
    contributions,
    diagnostics,
    effects,
    hypotheses,
    intervals,
    matched,
    mixed,
    ordinal,
    scorecard,
    scoring,
    variable_ratios,
)
from logitkit.analysis.contributions import Explainer
from logitkit.arrays import Array, Floats
from logitkit.data.dask_source import by_chunk
from logitkit.data.threads import methods_holding_blas
from logitkit.errors import OptionError
from logitkit.export import format1
from logitkit.fitting.record import Fit
from logitkit.fitting.restore import with_rows
from logitkit.inference.wald import ChiSquared
from logitkit.layout import Summary, render
from logitkit.report import summary
from logitkit.report.summary_warnings import warnings_of

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.analysis.boundary import Boundary
    from logitkit.evaluate.evaluation import Evaluation
    from logitkit.evaluate.paired import AucComparison
    from logitkit.report.plots import Plots
    from logitkit.tables.reading import Reading

Unseen = Literal["missing", "average"]
Test = Literal["lr", "wald"] | None
Interval = Literal["wald", "profile"] | None

# A pickle names `Model` before anything that it holds, so this is in time for those of format 1.
format1.provide_classes()


# Scoring and exporting use no BLAS, and must not wait for SciPy's to be loaded.
@methods_holding_blas("probability", "predict", "to_sql", "to_python")
class Model(Fit):
    """A fitted logistic regression, from `fit`, `fit_arrays` or `load`.

    It refers to its training rows, which `anova`, `margins` and the like need, but never saves
    or pickles them. On a loaded model, give those methods the rows as `data=`.
    """

    # What was found

    @property
    def coef(self) -> pd.Series[float]:
        """By term or, for a multinomial model, by class and term."""
        return coefficients.as_series(self)

    def table(self, ci: Interval = None, level: float = 0.95, data: Any = None) -> pd.DataFrame:
        """Coefficients and odds ratios with their errors, tests and intervals.

        Unasked, intervals are Wald's, but profiled for Firth's method and for shrunk terms.
        """
        return coefficients.as_table(with_rows(self, data), ci, level)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of `coef`, of the kind chosen in the fit."""
        return coefficients.covariance(self)

    @property
    def cutpoints(self) -> pd.DataFrame:
        """An ordinal model's cutpoints and their errors: logit P(Y <= k) is cut_k - x'b."""
        return ordinal.cutpoints(self)

    @property
    def random(self) -> pd.DataFrame:
        """A mixed model's random effects: each SD with its 95% limits, and its correlation."""
        return mixed.random_table(self)

    def group_effects(
        self, group: str | None = None, level: float = 0.95, data: Any = None
    ) -> pd.DataFrame:
        """Each group's effects given its rows: the mode, its error and limits, in log odds."""
        return mixed.group_effects(with_rows(self, data), group, level)

    def summary(self) -> Summary:
        """What was fitted and found, as text that also displays well in a notebook."""
        return render(summary.sections(self))

    def warnings(self) -> list[str]:
        """What anyone who reads the coefficients must know first."""
        return warnings_of(self)

    # Inference

    def anova(self, data: Any = None, *, test: Test = None) -> pd.DataFrame:
        """Type II tests by term: of the likelihood ratio or, with robust errors, Wald's."""
        return hypotheses.anova(with_rows(self, data), test)

    def compare(self, other: Model, data: Any = None, *, test: Test = None) -> ChiSquared:
        """Test the larger of two nested models, fitted on the same rows, against the smaller."""
        if not isinstance(other, Model):
            raise OptionError(f"compare takes another model, not a {type(other).__name__}.")
        return comparison.compare(with_rows(self, data), with_rows(other, data), test)

    def contrast(self, contrasts: Any, level: float = 0.95) -> pd.DataFrame:
        """As `table`, for "a - 2 * b", {"a": 1, "b": -2}, a vector, or a list of such."""
        return hypotheses.contrast(self, contrasts, level)

    def wald_test(self, contrasts: Any) -> ChiSquared:
        """Test that all the contrasts are zero at once."""
        return hypotheses.wald_test(self, contrasts)

    def proportional_odds(self, data: Any = None) -> pd.DataFrame:
        """Brant's test that an ordinal model's slopes are the same at every cutpoint."""
        return ordinal.proportional_odds(with_rows(self, data))

    def odds_ratios(
        self,
        variable: str,
        *,
        by: str | Sequence[str] | Mapping[str, Any] | None = None,
        values: Any = None,
        reference: Any = None,
        per: float | None = None,
        ci: Interval = None,
        level: float = 0.95,
        data: Any = None,
    ) -> pd.DataFrame:
        """A variable's ratios through every term that has it: `values` against `reference`.

        Columns are those of `table`. With `by`, they are given in each subgroup, and
        `.attrs["interaction"]` is the test that they do not differ.
        """
        fit = with_rows(self, data)
        found = variable_ratios.variable_ratios(
            fit, variable, by, values, reference, per, ci, level
        )
        return variable_ratios.as_frame(fit, found)

    def margins(
        self,
        data: Any = None,
        *,
        variables: str | Sequence[str] | None = None,
        level: float = 0.95,
        scale: Literal["difference", "ratio"] = "difference",
        by: str | Sequence[str] | None = None,
        subset: str | None = None,
    ) -> pd.DataFrame:
        """Average marginal effects on the probability, through every term that has the variable.

        For a ratio, `se` is of its logarithm. `by` and `subset` choose the rows to average, and
        need the training table as `data` for a column that the model does not use.
        """
        return effects.margins(with_rows(self, data), variables, level, scale, by, subset, data)

    def effect(
        self, variable: str, values: Any = None, level: float = 0.95, data: Any = None
    ) -> pd.DataFrame:
        """The mean probability if every training row had each of some values of a variable."""
        return effects.effect(with_rows(self, data), variable, values, level)

    def influence(self, data: Any = None, *, top: int | None = None) -> pd.DataFrame:
        """Leverage, Cook's distance and residuals by row position, or the `top` rows by Cook's."""
        return diagnostics.influence(with_rows(self, data), top)

    def vif(self, data: Any = None) -> pd.DataFrame:
        """Generalised variance inflation by term; `se_factor` is GVIF^(1 / 2df)."""
        return diagnostics.vif(with_rows(self, data))

    def publication_table(self, format: str | None = None, **options: Any) -> Any:
        """Crude and adjusted odds ratios: a DataFrame, or markdown, html, latex, csv or docx.

        The options are `path`, `labels`, `per`, `digits`, `level`, `ci` and `data`.
        """
        from logitkit.report.publication import publication_table

        return publication_table(self, format, **options)

    # Scoring

    def probability(
        self,
        data: Any,
        *,
        unseen: Unseen = "missing",
        offset: Any = None,
        reading: Reading | None = None,
    ) -> Floats:
        """The event's probability for each row, in order; for more classes, a column each.

        `data` is anything that `fit` takes, or a dict for one row. A row with a missing value or
        an unseen category gets NaN, unless `unseen="average"` stands in for the category.
        """
        is_plain_dict = type(data) is dict and offset is None and reading is None
        if is_plain_dict and (found := self._dict_scorer(unseen)(data)) is not None:
            return found
        score = scoring.probabilities if self.roles.matched is None else matched.chances
        p: Floats = score(self, data, unseen, offset, reading)
        return p

    def predict(
        self,
        data: Any,
        *,
        unseen: Unseen = "missing",
        offset: Any = None,
        reading: Reading | None = None,
    ) -> Array:
        """The predicted value of the outcome for each row, or None where there is none."""
        p = self.probability(data, unseen=unseen, offset=offset, reading=reading)
        labels: Array = by_chunk(partial(scoring.labels, self), p, 0, object)
        return labels

    def interval(
        self,
        data: Any,
        level: float = 0.95,
        *,
        unseen: Unseen = "missing",
        offset: Any = None,
        reading: Reading | None = None,
    ) -> pd.DataFrame:
        """Each row's probability with its confidence limits; for more classes, a column each."""
        return intervals.interval(self, data, level, unseen, offset, reading)

    @cached_property
    def _dict_scorer(self) -> Callable[[str], scoring.DictScorer]:
        return cache(partial(scoring.dict_scorer, Fit.of(self)))

    def contributions(
        self,
        data: Any,
        *,
        unseen: Unseen = "missing",
        offset: Any = None,
        reading: Reading | None = None,
    ) -> pd.DataFrame:
        """Log odds by variable, against the average training row. With `base`, a row's own."""
        return contributions.contributions(self, self._explainer, data, unseen, offset, reading)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    def scorecard(self, points: float = 600, odds: float = 50, double: float = 20) -> pd.DataFrame:
        """Points by level or range: `points` at these odds against, `double` more at twice them."""
        return scorecard.scorecard(self, points, odds, double)

    # Judging and showing

    def evaluate(self, data: Any = None, **options: Any) -> Evaluation:
        """Scores of the predictions, on the training rows or on `data`.

        `bootstrap=` corrects them for optimism, `cv=` cross-validates them and `by=` adds those
        of each group. It also takes `threshold`, `costs`, `seed` and `unseen`.
        """
        from logitkit.analysis.validation import evaluate

        return evaluate(self, data, **options)

    def compare_auc(self, other: Model, data: Any = None, **options: Any) -> AucComparison:
        """DeLong's paired test of this model's AUC less the other's, on the rows both can score."""
        from logitkit.analysis.auc_comparison import compare_auc

        return compare_auc(self, other, data, **options)

    def recalibrate(self, data: Any, slope: bool = True, **options: Any) -> Model:
        """A new model with the intercept, and the overall slope, refitted to `data`."""
        from logitkit.analysis.recalibration import recalibrate

        return Model.of(recalibrate(self, data, slope, **options))

    def boundary(self, threshold: float | None = None) -> Boundary:
        """The hyperplane on which the prediction changes, in the columns' own units."""
        from logitkit.analysis.boundary import boundary

        return boundary(self, threshold)

    @property
    def plot(self) -> Plots:
        from logitkit.report.plots import Plots

        return Plots(self)

    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        ci: Interval = None,
        level: float = 0.95,
        contrast: Any = None,
    ) -> None:
        """Write one self-contained HTML page. The options are as in `table` and `contrast`."""
        from logitkit.report.page import write_report

        write_report(self, path, data, ci, level, contrast)

    # Shipping

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without any training rows."""
        from logitkit.export.model_file import save

        save(self, path)

    def to_sql(
        self, dialect: str = "duckdb", *, unseen: Unseen = "missing", lookup: bool = False
    ) -> Any:
        """One SQL expression for the probability; for more classes, a dict of them by class.

        With `lookup`, an object with `tables` to create, their `joins` and the `expression`.
        """
        from logitkit.export.sql import to_sql

        self.require("probabilities", "SQL")
        return to_sql(
            self.table_encoding, self.family.link(self.estimate.theta), scoring.table_centre(self),
            dialect, unseen, classes=self.classes if self.outcome.by_class else (),
            dependences=self.estimate.dependences, lookup=lookup,
        )  # fmt: skip

    def to_python(self, *, unseen: Unseen = "missing") -> str:
        """The source of a module whose `probability(row)` needs only the standard library."""
        from logitkit.export.python import to_python

        return to_python(self, unseen)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a model file holds, and so names no class but this one."""
        from logitkit.export.stored import to_values

        return to_values(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from logitkit.export.stored import from_pickle

        vars(self).update(vars(from_pickle(state)))

    def __repr__(self) -> str:
        what = self.formula or f"{self.encoding.width - 1} columns"
        return f"<logitkit.Model {what!r}: {self.outcome.describe()}, {self.stats.nobs:,} rows>"


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `logitkit fit --out` wrote. This never runs code."""
    from logitkit.export.model_file import read

    return Model.of(read(path))
