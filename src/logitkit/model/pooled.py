"""`pool`: one set of figures from the fits of several imputed tables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import coefficients, hypotheses, mixed, ordinal
from logitkit.analysis.storable import storable
from logitkit.data.threads import borrowed_cores, methods_holding_blas
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.fitting.pooled import check_poolable, pooled
from logitkit.fitting.record import Fit
from logitkit.fitting.restore import with_rows
from logitkit.inference import pooling
from logitkit.inference.wald import ChiSquared
from logitkit.layout import Summary, render
from logitkit.model.model import Model
from logitkit.report import summary
from logitkit.report.summary_warnings import warnings_of
from logitkit.words import count, decimal, number

if TYPE_CHECKING:
    import pandas as pd


@methods_holding_blas()
class Pooled:
    """Models of imputed tables, combined by Rubin's rules. Its methods are those of `Model`."""

    def __init__(self, models: Iterable[Model]) -> None:
        self.models = tuple(models)
        self._fit = pooled(self.models)

    @property
    def coef(self) -> pd.Series[float]:
        return coefficients.as_series(self._fit)

    @property
    def cov(self) -> pd.DataFrame:
        """The total covariance: within the imputations and between them."""
        return coefficients.covariance(self._fit)

    @property
    def cutpoints(self) -> pd.DataFrame:
        return ordinal.cutpoints(self._fit)

    def table(self, *, level: float = 0.95) -> pd.DataFrame:
        """With each t's degrees of freedom, `df`, and fraction of missing information, `fmi`."""
        table, estimate = coefficients.as_table(self._fit, "wald", level), self._fit.estimate
        increase = pooling.variance_increase(estimate, self._fit.functions())
        increase[table["se"].isna()] = np.nan
        df = pooling.barnard_rubin_df(estimate, increase)
        return table.assign(df=df, fmi=pooling.missing_information(increase, df))

    def anova(self) -> pd.DataFrame:
        """Type II tests by term, by the pooled Wald test D1."""
        return hypotheses.anova(self._fit)

    def contrast(self, contrasts: Any, level: float = 0.95) -> pd.DataFrame:
        return hypotheses.contrast(self._fit, contrasts, level)

    def wald_test(self, contrasts: Any) -> ChiSquared:
        return hypotheses.wald_test(self._fit, contrasts)

    def warnings(self) -> list[str]:
        return warnings_of(self._fit)

    def summary(self) -> Summary:
        fixed_part = Fit.of(self._fit, replace(self._fit.result, random=None))
        sections, table = summary.sections(fixed_part, "wald"), self.table()
        sections.header += ["df", "fmi"]
        cells = [
            ["", ""] if np.isnan(df) else [count(round(df, 1 if df < 100 else 0)), decimal(fmi, 2)]
            for df, fmi in zip(table["df"], table["fmi"], strict=True)
        ]
        cells += [["", ""]] * (len(sections.rows) - len(cells))  # for cutpoints
        sections.rows = [row + more for row, more in zip(sections.rows, cells, strict=True)]
        note = "fmi is the share of the information on a coefficient that missing values cost."
        # The rule of White, Royston and Wood (2011).
        if (advised := 100 * table["fmi"].max()) > len(self.models) + 1:
            note += (
                f" For figures that hardly vary from run to run, make {advised:.0f} imputations."
            )
        sections.notes.insert(1, note)
        if (random := self._fit.table_encoding.random) is not None:
            sds = np.mean([mixed.sds_and_correlations(model)[0] for model in self.models], axis=0)
            for (group, name), sd in zip(random.effects, sds, strict=True):
                sections.facts.append(("Mean SD", f"{number(sd)} for {name} by {group}"))
            sections.notes.insert(1, "These are mixed models, so the ratios hold within a group.")
        return render(sections)

    def publication_table(
        self, format: str | None = None, *, data: Any = None, **options: Any
    ) -> Any:
        """Crude ratios are pooled too. For loaded models, `data` lists the tables in order."""
        from logitkit.report.publication import publication_table

        if options.pop("ci", None) not in (None, "wald"):
            raise OptionError("Pooled intervals are Wald's: there is no one likelihood to profile.")
        fit = self._fit
        if data is not None:
            if not isinstance(data, list | tuple) or len(data) != len(self.models):
                raise OptionError(f"data is a list of the {len(self.models):,} imputed tables.")
            fit = pooled(list(map(with_rows, self.models, data)))
        return publication_table(fit, format, ci="wald", **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the models, which leave their rows out."""
        check_poolable(list(map(storable, self.models)))  # now, and not when it is too late
        return Pooled, (self.models,)

    def __repr__(self) -> str:
        what = self._fit.formula or f"{self._fit.encoding.width - 1} columns"
        return f"<logitkit.Pooled {what!r}: {len(self.models):,} imputations>"


@borrowed_cores()
def pool(models: Iterable[Model]) -> Pooled:
    """Combine one model's fits to several imputed copies of a table, by Rubin's rules."""
    given = list(models) if isinstance(models, Iterable) else [models]
    for model in given:
        if not isinstance(model, Model):
            raise OptionError(f"pool takes a list of fitted models, not of {type(model).__name__}.")
    if len(given) < 2:
        raise OptionError(
            "pool needs the models of at least two imputed tables, since it measures how much "
            "they differ."
        )
    check_poolable(given)
    found = Pooled(given)
    if all(np.array_equal(model.estimate.theta, given[0].estimate.theta) for model in given):
        notify(
            "The models are identical, so the errors make no allowance for missing values. Each "
            "table needs its own random draw of them."
        )
    for warning in found.warnings():
        notify(warning)
    return found
