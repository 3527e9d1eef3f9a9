"""The fitted model. Its methods hand the work to the modules that own it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.block import Block
from logitkit.errors import OptionError
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.rows import Roles
from logitkit.inference.estimate import Estimate
from logitkit.inference.privacy import without_rare_rows
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats
from logitkit.inference.wald import ChiSquared
from logitkit.model import (
    coefficients,
    comparison,
    diagnostics,
    effects,
    estimation,
    hypotheses,
    intervals,
    scoring,
    training,
)
from logitkit.model.options import Options, check_options
from logitkit.model.result import Result, Training
from logitkit.model.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.boundary import Boundary
    from logitkit.model.evaluation import Evaluation
    from logitkit.report.plots import Plots
    from logitkit.report.text import Summary
    from logitkit.tables.reading import Reading

Unseen = Literal["missing", "average"]
Test = Literal["lr", "wald"] | None
Interval = Literal["wald", "profile"] | None


class Model:
    """A fitted logistic regression, from `fit`, `fit_arrays` or `load`.

    It refers to its training rows, which `anova`, `margins` and the like need, but never saves
    or pickles them. On a loaded model, give those methods the rows as `data=`.
    """

    def __init__(
        self,
        formula: str | None,
        encoding: Encoding | MatrixEncoding,
        outcome: Outcome,
        roles: Roles,
        options: Options,
        result: Result,
        training: Training | None = None,
    ) -> None:
        self.formula, self.encoding, self.outcome = formula, encoding, outcome
        self.roles, self.options, self.result = roles, options, result
        self._training = training
        self._threshold = options.threshold
        if options.costs is not None:
            self._threshold = options.costs[0] / sum(options.costs)
        #: Scores on held-out folds, if it was fitted with `cv=`.
        self.cv_scores: Evaluation | None = None

    # What was found

    @property
    def estimate(self) -> Estimate:
        return self.result.estimate

    @property
    def stats(self) -> Stats:
        return self.result.stats

    @property
    def separation(self) -> Separation | None:
        return self.result.separation

    @property
    def classes(self) -> tuple[Any, ...]:
        """The outcome's values. Of two, the second is the event."""
        return self.outcome.classes

    @property
    def converged(self) -> bool:
        return self.result.converged

    @property
    def costs(self) -> Floats | None:
        """With `solver="gd"`, the mean cost at zero and after each step."""
        return self.result.costs

    @property
    def coef(self) -> pd.Series[float]:
        """By term or, for a multinomial model, by class and term."""
        return coefficients.as_series(self)

    def table(self, ci: Interval = None, level: float = 0.95, data: Any = None) -> pd.DataFrame:
        """Coefficients and odds ratios with their errors, tests and intervals.

        Unasked, intervals are Wald's, but profiled for Firth's method and for shrunk terms.
        """
        return coefficients.as_table(self, ci, level, data)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of `coef`, of the kind chosen in the fit."""
        return coefficients.covariance(self)

    def summary(self) -> Summary:
        """What was fitted and found, as text that also displays well in a notebook."""
        from logitkit.report.text import render, sections

        return render(sections(self))

    def warnings(self) -> list[str]:
        """What anyone who reads the coefficients must know first."""
        if (
            self.separation is None
            and not self.result.warnings
            and self.estimate.one_cluster is None
            and self.stats.rank >= len(self.encoding.slots) * self.estimate.equations
        ):
            return []
        from logitkit.report.text import warnings_of

        return warnings_of(self)

    # Inference

    def anova(self, data: Any = None, *, test: Test = None) -> pd.DataFrame:
        """Type II tests by term: of the likelihood ratio or, with robust errors, Wald's."""
        return hypotheses.anova(self._given(data), test, None)

    def compare(self, other: Model, data: Any = None, *, test: Test = None) -> ChiSquared:
        """Test the larger of two nested models, fitted on the same rows, against the smaller."""
        return comparison.compare(self, other, test, data)

    def contrast(self, contrasts: Any, level: float = 0.95) -> pd.DataFrame:
        """As `table`, for "a - 2 * b", {"a": 1, "b": -2}, a vector, or a list of such."""
        return hypotheses.contrast(self, contrasts, level)

    def wald_test(self, contrasts: Any) -> ChiSquared:
        """Test that all the contrasts are zero at once."""
        return hypotheses.wald_test(self, contrasts)

    def margins(
        self, data: Any = None, *, variables: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Average marginal effects on the probability, through every term that has the variable."""
        return effects.margins(self._given(data), variables, level, None)

    def effect(
        self, variable: str, values: Any = None, level: float = 0.95, data: Any = None
    ) -> pd.DataFrame:
        """The mean probability if every training row had each of some values of a variable."""
        return effects.effect(self._given(data), variable, values, level, None)

    def influence(self, data: Any = None, *, top: int | None = None) -> pd.DataFrame:
        """Leverage, Cook's distance and residuals by row position, or the `top` rows by Cook's."""
        return diagnostics.influence(self, data, top)

    def vif(self, data: Any = None) -> pd.DataFrame:
        """Generalised variance inflation by term; `se_factor` is GVIF^(1 / 2df)."""
        return diagnostics.vif(self._given(data), None)

    def publication_table(self, format: str | None = None, **options: Any) -> Any:
        """Crude and adjusted odds ratios: a DataFrame, or "markdown", "html", "latex" or "csv".

        The options are `path`, `labels`, `per`, `digits`, `level`, `ci` and `data`.
        """
        from logitkit.report.publication import publication_table

        return publication_table(self, format, **options)

    # Scoring

    @property
    def threshold(self) -> float:
        """`predict` gives the event above this probability. It is saved with the model."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        roles = {"multinomial": self.roles.multinomial}
        self._threshold = float(check_options({"threshold": value}, roles).threshold)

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
        if type(data) is dict and offset is None and (z := self._score_row(data)) is not None:
            return scoring.to_probabilities(np.array((z,)))
        p: Floats = self.score(
            data, self.block_probabilities, self._columns, unseen, offset, reading
        )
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
        p: Any = self.probability(data, unseen=unseen, offset=offset, reading=reading)
        if isinstance(p, np.ndarray):
            return self.labels(p)
        lazily = {"drop_axis": 1} if p.ndim == 2 else {}
        return p.map_blocks(self.labels, dtype=object, **lazily)  # type: ignore[no-any-return]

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

    def class_numbers(self, probabilities: Floats) -> Array:
        """The place in `classes` of each row's prediction, or -1."""
        if probabilities.ndim == 1:
            return np.where(np.isnan(probabilities), -1, probabilities > self.threshold)
        return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))

    def labels(self, probabilities: Floats) -> Array:
        numbers = self.class_numbers(probabilities)
        plain = len({type(c) for c in self.classes}) == 1 and not isinstance(self.classes[0], str)
        if plain and (numbers >= 0).all():
            return np.array(self.classes)[numbers]
        return np.array([*self.classes, None], object)[numbers]

    def block_probabilities(self, block: Block) -> Floats:
        p = scoring.to_probabilities(scoring.log_odds(self.estimate, block))
        return np.column_stack([1 - p, p]) if p.ndim == 1 and self._columns else p

    def score(
        self,
        data: Any,
        scorer: scoring.Scorer,
        width: int | None,
        unseen: str = "missing",
        offset: Any = None,
        reading: Reading | None = None,
    ) -> Any:
        """Apply any function of a block to new rows."""
        return scoring.score(
            self.encoding, scorer, width, data, unseen, offset, reading, self.estimate
        )

    @property
    def _columns(self) -> int | None:
        return len(self.classes) if self.outcome.kind == "multinomial" else None

    @cached_property
    def _score_row(self) -> Callable[[Mapping[str, Any]], float | None]:
        if self._columns or self.estimate.dependences is not None:
            return lambda row: None
        return self.table_encoding.row_scorer(self.estimate.theta, self._table_centre)

    @property
    def table_encoding(self) -> Encoding:
        """The encoding by named columns, which a model of arrays has too."""
        encoding = self.encoding
        return encoding.for_tables if isinstance(encoding, MatrixEncoding) else encoding

    @property
    def _table_centre(self) -> Floats:
        centre = self.estimate.centre
        return centre if len(centre) else np.zeros(self.table_encoding.n_dense)

    # Rows

    def rows(self, data: Any = None, *, reading: Reading | None = None) -> Rows:
        """Rows with outcomes: the training rows, or `data` (for arrays, a tuple (X, y))."""
        return self.training().rows if data is None else training.new_rows(self, data, reading)

    def training(self, data: Any = None) -> Training:
        """The state of the fit: kept from it, or made again from the training rows in `data`."""
        if data is not None:
            return training.refitted(self, self.rows(data))
        if self._training is None:
            raise OptionError(
                "This needs the rows that the model was fitted on, and a saved model holds none. "
                "Give them as data=."
            )
        training.check_unchanged(self, self._training)
        return self._training

    def with_rows(self, data: Any = None) -> Model:
        """The same model holding its training rows, so that several methods read them once."""
        twin = object.__new__(Model)
        twin.__dict__ = vars(self) | {"_training": self.training(data)}
        if self.estimate.withheld is not None:  # the rows give back what the file left out
            whole = estimation.estimate(twin.rows(), self.options)[0].estimate
            twin.result = replace(self.result, estimate=whole)
        return twin

    def _given(self, data: Any) -> Model:
        return self if data is None else self.with_rows(data)

    @property
    def has_rows(self) -> bool:
        return self._training is not None

    # Judging and showing

    def evaluate(self, data: Any = None, **options: Any) -> Evaluation:
        """Scores of the predictions, on the training rows or on `data`."""
        from logitkit.model.validation import evaluate

        return evaluate(self, data, **options)

    def boundary(self, threshold: float | None = None) -> Boundary:
        """The hyperplane on which the prediction changes, in the columns' own units."""
        from logitkit.model.boundary import boundary

        return boundary(self, threshold)

    @property
    def plot(self) -> Plots:
        from logitkit.report.plots import Plots

        return Plots(self)

    def report(self, path: str | os.PathLike[str], data: Any = None) -> None:
        """Write one self-contained HTML page about the model."""
        from logitkit.report.page import write_report

        write_report(self, path, data)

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

        coef = self.estimate.by_slot
        if self._columns:
            coef = np.column_stack([0 * coef, coef]) if coef.ndim == 1 else coef - coef[:, :1]
        return to_sql(
            self.table_encoding, coef, self._table_centre, dialect, unseen,
            classes=self.classes, dependences=self.estimate.dependences, lookup=lookup,
        )  # fmt: skip

    def finish(self) -> None:
        """Complete `result` with what is computed on first use, before the rows are left behind."""
        training.finish(self)

    def storable_result(self) -> Result:
        """`result` as it is saved or pickled: complete, and with nothing that gives a row away."""
        self.finish()
        estimate, digest = self.estimate, self.result.digest
        if self._training is None or estimate.root is None or estimate.withheld is not None:
            return self.result
        design, order = self._training.objective.design, self.encoding.slots
        estimate = without_rare_rows(estimate, design, order, self.options.sampling)
        if estimate.withheld is not None and digest is not None:
            telling = (estimate.withheld.any(axis=1) | ~estimate.estimated)[: estimate.width]
            telling[0] = False
            digest = np.where(telling, np.nan, digest)
        return replace(self.result, estimate=estimate, digest=digest)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"result": self.storable_result(), "_training": None}
        state.pop("_score_row", None)
        return state

    def __repr__(self) -> str:
        what = self.formula or f"{self.encoding.width - 1} columns"
        return f"<logitkit.Model {what!r}: {self.outcome.describe()}, {self.stats.nobs:,} rows>"
