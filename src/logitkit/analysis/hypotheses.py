"""Tests of terms and of linear functions of a model's coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import coefficients
from logitkit.analysis.mixed_refits import SmallerMixedModels
from logitkit.analysis.written_contrasts import read_contrasts
from logitkit.arrays import Floats, Mask
from logitkit.errors import ConvergenceError, OptionError, SeparationError
from logitkit.feedback import notify, progress
from logitkit.fitting.record import Fit
from logitkit.formula.factors import Term
from logitkit.inference import pooling, wald
from logitkit.inference.nested import SmallerModels, estimable_part
from logitkit.inference.profile import Surface
from logitkit.inference.wald import ChiSquared
from logitkit.words import sentences_by_cause

if TYPE_CHECKING:
    import pandas as pd


def test_name(fit: Fit, test: str | None) -> str:
    """The test to use: as asked, or the best one that is valid."""
    if test not in (None, "lr", "wald"):
        raise OptionError(f"test must be 'lr' or 'wald', not {test!r}.")
    fit.require_errors("tests")
    if test == "wald" or (test is None and not _has_likelihood(fit)):
        return "Wald"
    fit.require_likelihood("likelihood-ratio tests", "test='wald'")
    return "penalised likelihood ratio" if fit.options.firth else "likelihood ratio"


def _has_likelihood(fit: Fit) -> bool:
    return fit.result.cov == "model" and not fit.estimate.imputations


class Tester:
    """Tests of a model against those that lack some of its coefficients."""

    def __init__(self, fit: Fit, test: str) -> None:
        """`test` is from `test_name`. Wald's needs no rows."""
        self._fit, self._test = fit, test
        self._training = None if test == "Wald" else fit.training()
        self._known: dict[frozenset[Term], tuple[float, int]] = {}

    def dropping(self, out: Mask) -> tuple[float, int]:
        """The statistic and its df for holding these of `model.coef` at zero."""
        functions = self._functions(out)
        if not (df := functions.shape[1]):
            return 0.0, 0
        if self._training is None:
            return wald.joint_chi2(self._fit.estimate, functions), df
        if self._fit.options.firth:
            return self._penalised_surface.chi2(functions), df
        return self._smaller.chi2(self._parameters(out), functions), df

    def of_terms(self, terms: Sequence[Term], aside: Sequence[Term] = ()) -> ChiSquared:
        """One test of the terms, in the model that lacks those set aside. NaN if a refit fails."""
        if self._fit.estimate.imputations:
            return self._pooled(terms, aside)
        (less, df_less), (more, df_more) = self._without([*terms, *aside]), self._without(aside)
        return ChiSquared.of(less - more, df_less - df_more, self._test, self._fit.estimate.df)

    def prepare_for_each(self, groups: Sequence[Sequence[Term]]) -> None:
        """Find out at once what the models without each group of terms have in common."""
        if self._training is None or self._fit.options.firth or self._fit.separation is None:
            return
        masks = [self._fit.coefficients_in(terms) for terms in groups]
        tested = [self._parameters(out) for out in masks if self._functions(out).shape[1]]
        self._smaller.try_together(tested)

    def _pooled(self, terms: Sequence[Term], aside: Sequence[Term]) -> ChiSquared:
        """A difference of two D1 statistics is none, so the terms are adjusted for the others."""
        estimate = self._fit.estimate
        both, others = (
            self._functions(self._fit.coefficients_in(each)) for each in ([*terms, *aside], aside)
        )
        if np.isnan(wald.joint_chi2(estimate, both)):
            return ChiSquared.of(np.nan, both.shape[1] - others.shape[1], "Wald", estimate.df)
        return wald.joint_test(estimate, pooling.adjusted_for(estimate, both, others))

    def _without(self, terms: Sequence[Term]) -> tuple[float, int]:
        if (key := frozenset(terms)) not in self._known:
            out = self._fit.coefficients_in(terms)
            try:
                self._known[key] = self.dropping(out)
            except (ConvergenceError, SeparationError):
                self._known[key] = np.nan, self._functions(out).shape[1]
        return self._known[key]

    def _functions(self, out: Mask) -> Floats:
        return estimable_part(self._fit.estimate, self._fit.functions(out))

    def _parameters(self, out: Mask) -> Mask:
        return np.isin(np.arange(len(self._fit.estimate.theta)), self._fit.places[out])

    @cached_property
    def _smaller(self) -> SmallerModels | SmallerMixedModels:
        if self._fit.result.random is not None:
            return SmallerMixedModels(self._fit)
        training = self._training
        assert training is not None and training.maximum is not None
        order, dependences = self._fit.encoding.slots, self._fit.estimate.dependences
        return SmallerModels(training.objective, order, training.maximum, dependences)

    @cached_property
    def _penalised_surface(self) -> Surface:
        assert self._training is not None and self._training.optimum is not None
        return Surface.around(self._training.optimum)


def overall_test(fit: Fit) -> ChiSquared:
    """Against the model with no predictors."""
    # A mixed model's null model would take a second fit.
    if not _has_likelihood(fit) or fit.result.random is not None:
        return Tester(fit, "Wald").of_terms(fit.table_encoding.terms)
    test = "penalised likelihood ratio" if fit.options.firth else "likelihood ratio"
    return ChiSquared(fit.stats.lr_chi2, fit.stats.lr_df, fit.stats.lr_p, test)


def anova(fit: Fit, test: str | None = None) -> pd.DataFrame:
    """Type II: each term against the model that lacks the terms which contain it."""
    import pandas as pd

    test, terms = test_name(fit, test), fit.table_encoding.terms
    tester, found = Tester(fit, test), []
    containing = [[other for other in terms if term.factors < other.factors] for term in terms]
    with progress("Testing terms", len(terms)) as advance:
        tester.prepare_for_each([[t, *aside] for t, aside in zip(terms, containing, strict=True)])
        for term, aside in zip(terms, containing, strict=True):
            found.append(tester.of_terms([term], aside))
            advance(1)
    columns = ["chi2", "df", "p"]
    if np.isfinite(fit.estimate.df):
        columns += ["f", "df_denominator"]
    rows = [[getattr(one, column) for column in columns] for one in found]
    table = pd.DataFrame(rows, pd.Index([term.name for term in terms], name="term"), columns)
    table.attrs["test"] = test
    untested = {}
    for term, aside, one in zip(terms, containing, found, strict=True):
        if one.df and np.isnan(one.chi2):
            untested[term.name] = why_untested(fit, test, [term, *aside])
    notify_causes(f"There is no {test} test for", untested)
    return table


def why_untested(fit: Fit, test: str, terms: Sequence[Term]) -> str:
    if test != "Wald":
        return "the smaller model could not be fitted in double precision"
    functions = fit.functions(fit.coefficients_in(terms))
    return _why_no_wald_test(fit, estimable_part(fit.estimate, functions))


def _why_no_wald_test(fit: Fit, functions: Floats) -> str:
    causes = filter(None, wald.why_blank(fit.estimate, functions))
    return next(causes, "there are too few clusters to test so many coefficients at once")


def notify_causes(opening: str, causes: Mapping[str, str | None]) -> None:
    for sentence in sentences_by_cause(opening, causes):
        notify(sentence)


def contrast(fit: Fit, spec: Any, level: float) -> pd.DataFrame:
    import pandas as pd

    fit.require_errors("tests or intervals")
    names, functions, targets = read_contrasts(fit, spec)
    values, errors = wald.values_and_errors(fit.estimate, functions)
    df = wald.degrees_of_freedom(fit.estimate, functions)
    table = coefficients.wald_table(values - targets, errors, level, df)
    causes = wald.why_blank(fit.estimate, functions)
    notify_causes("Figures are left blank for", dict(zip(names, causes, strict=True)))
    return coefficients.as_frame(table, pd.Index(names, name="contrast"))


def wald_test(fit: Fit, spec: Any) -> ChiSquared:
    fit.require_errors("tests")
    _, functions, targets = read_contrasts(fit, spec)
    weights = functions / np.abs(functions).max(axis=1, keepdims=True).clip(min=1e-300)
    if np.linalg.matrix_rank(weights / np.linalg.norm(weights, axis=0)) < len(targets):
        raise OptionError("Some of the contrasts follow from the others. Leave those out.")
    if wald.not_estimable(fit.estimate, functions).any():
        found = ChiSquared.of(np.nan, len(targets), "Wald", fit.estimate.df)
    else:
        found = wald.joint_test(fit.estimate, functions, targets)
    if np.isnan(found.chi2):
        notify(f"There is no Wald test of these contrasts: {_why_no_wald_test(fit, functions)}.")
    return found
