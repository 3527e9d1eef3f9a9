"""`model.plot`. Each method draws on `ax`, or on new pyplot axes, and returns them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import coefficients, response, slices
from logitkit.analysis.steps import steps
from logitkit.analysis.validation import evaluate
from logitkit.analysis.variable_ratios import variable_ratios
from logitkit.data.threads import methods_holding_blas
from logitkit.errors import OptionError, did_you_mean
from logitkit.evaluate.evaluation import Evaluation
from logitkit.fitting import restore
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import MAX_DENSE_COLUMNS
from logitkit.formula.matrix import MatrixEncoding
from logitkit.report import charts, fits, validation_charts
from logitkit.report.forest import forest_of
from logitkit.report.group_plots import plot_group_effects
from logitkit.report.odds_ratios import odds_ratios
from logitkit.report.quoting import checked_wording
from logitkit.report.ratio_plots import plot_variable
from logitkit.words import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@methods_holding_blas()
class Plots:
    """`data` is new rows to draw in place of the training rows."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def __call__(self, *, data: Any = None, ax: Axes | None = None) -> Axes:
        """The curve for one variable, the boundary for two, and odds ratios for more."""
        count = len(slices.predictors(self._fit))
        if count in (1, 2) and "probabilities" not in self._fit.family.lacks:
            return (self.curve if count == 1 else self.boundary)(data=data, ax=ax)
        return self.odds_ratios(ax=ax)

    def curve(
        self, variable: str | None = None, *, data: Any = None, ax: Axes | None = None
    ) -> Axes:
        """The fitted probability and its band, over the observed rates by range.

        Other variables are held at their mean or commonest level.
        """
        (name,) = self._variables(variable)
        found = response.at_typical_values(self._fit, self._rows(data), name)
        return fits.plot_response(self._fit, found, ax)

    def boundary(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        data: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The rows on two variables, and where the prediction changes."""
        plane = response.plane(self._fit, self._rows(data), self._variables(x, y))
        return fits.plot_plane(self._fit, plane, self._fit.threshold, ax)

    def effect(
        self, variable: str | None = None, *, data: Any = None, ax: Axes | None = None
    ) -> Axes:
        """`model.effect`: the mean probability if every row had each value of the variable."""
        fit, (name,) = self._fit, self._variables(variable)
        return fits.plot_response(fit, response.averaged(restore.with_rows(fit, data), name), ax)

    def odds_ratios(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        per: Mapping[str, float] | None = None,
        digits: int | None = None,
        level: float = 0.95,
        ci: str | None = None,
        data: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """A forest plot, by subgroup in an interaction. Curves and a lasso's zeros are left out.

        The options are those of `publication_table`.
        """
        found = odds_ratios(restore.with_rows(self._fit, data), ci, level, labels, per)
        if not len(forest := forest_of(found, digits)):
            raise OptionError(
                "The model has no odds ratios to plot: it has only curves or an intercept left. "
                "plot.odds_ratio(variable) draws a curve."
            )
        return forest.draw(ax)

    def odds_ratio(
        self,
        variable: str,
        *,
        by: Any = None,
        values: Any = None,
        reference: Any = None,
        per: float | None = None,
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
        level: float = 0.95,
        ci: str | None = None,
        data: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """`model.odds_ratios`: a curve with its band, or else a forest plot of the subgroups."""
        fit = restore.with_rows(self._fit, data)
        words = checked_wording(fit.table_encoding, labels)
        found = variable_ratios(fit, variable, by, values, reference, per, ci, level, steps(fit))
        return plot_variable(fit, found, words, ci, digits, ax)

    def group_effects(
        self,
        group: str | None = None,
        term: str | None = None,
        *,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Axes:
        """A mixed model's groups in the order of one effect, the first unless `term` names one."""
        return plot_group_effects(self._fit, group, term, level, ax)

    def roc(self, data: Any = None, *, ax: Axes | None = None) -> Axes:
        """Here and in the next three, `data` may also be an evaluation, such as `cv_scores`."""
        return charts.plot_roc(self._scores(data), ax)

    def precision_recall(self, data: Any = None, *, ax: Axes | None = None) -> Axes:
        return charts.plot_precision_recall(self._scores(data), ax)

    def calibration(self, data: Any = None, *, ax: Axes | None = None) -> Axes:
        return charts.plot_calibration(self._scores(data), ax)

    def decision_curve(
        self, data: Any = None, *, thresholds: Any = None, ax: Axes | None = None
    ) -> Axes:
        """Net benefit by threshold, with the lines for treating all and treating none."""
        return validation_charts.plot_decision_curve(self._scores(data), ax, thresholds)

    def cost(self, *, ax: Axes | None = None) -> Axes:
        """The cost at each step of gradient descent."""
        result = self._fit.result
        if result.costs is None or result.learning_rate is None:
            raise OptionError("Only gradient descent keeps its costs. Fit with solver='gd'.")
        return charts.plot_costs(result.costs, result.learning_rate, ax)

    def path(self, *, ax: Axes | None = None) -> Axes:
        """The coefficients at each penalty that `alpha="cv"` tried."""
        penalty = self._fit.result.penalty
        if penalty is None or penalty.alphas is None:
            raise OptionError("This model has no path of penalties. Fit with alpha='cv'.")
        if penalty.path is None:
            raise OptionError("The path was too large to keep. Use logitkit.path on fewer columns.")
        terms = coefficients.index(self._fit)
        slopes = np.flatnonzero(terms.get_level_values(-1) != "Intercept")
        names = [label(term) for term in terms[slopes]]
        return charts.plot_path(penalty.alphas, penalty.path[:, slopes], names, ax, penalty.alpha)

    def cv(self, *, ax: Axes | None = None) -> Axes:
        """The held-out loss at each penalty that `alpha="cv"` tried."""
        found = self._fit.result.penalty
        if found is None or found.alphas is None or found.cv_mean is None or found.cv_se is None:
            raise OptionError("No penalty was cross-validated. Fit with alpha='cv'.")
        return charts.plot_cv(found.alphas, found.cv_mean, found.cv_se, found.alpha, ax)

    def _scores(self, data: Any) -> Evaluation:
        return data if isinstance(data, Evaluation) else evaluate(self._fit, data)

    def _rows(self, data: Any) -> Rows | None:
        """A loaded model of a table knows enough of its variables to be drawn without rows."""
        fit = self._fit
        if data is None and not fit.has_rows and not isinstance(fit.encoding, MatrixEncoding):
            return None
        return restore.rows_for(fit, data)

    def _variables(self, *given: str | None) -> list[str]:
        """The names given; for each None, the model's next variable, numbers before levels."""
        fit = self._fit
        fit.require("probabilities", "This plot")
        known = slices.predictors(fit)
        if len(known) > MAX_DENSE_COLUMNS:
            raise OptionError(
                f"This plot takes models of up to {MAX_DENSE_COLUMNS:,} variables, not "
                f"{len(known):,}. plot.odds_ratios() shows the strongest."
            )
        for name in given:
            if name is not None and name not in known:
                hint = did_you_mean(str(name), known)
                raise OptionError(f"The model has no variable {name!r}.{hint}")
        named = [name for name in given if name is not None]
        if len(known) < len(given) or len(set(named)) < len(named):
            needs = "two different variables; try plot.curve()" if len(given) > 1 else "a variable"
            raise OptionError(f"This plot needs a model with {needs}.")
        spare = (name for name in known[:100] if name not in given)
        ranked = iter(sorted(spare, key=lambda name: not slices.is_continuous(fit, name)))
        return [next(ranked) if name is None else name for name in given]
