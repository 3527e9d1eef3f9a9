"""The folds of a cross-validation: their rows, training problems and held-out scores."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from logitkit.arrays import Array, Floats, Ints
from logitkit.data.dask_source import is_dask
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.sklearn_private import check_method_params
from logitkit.estimators.training import TrainingRows, training_rows
from logitkit.feedback import notify
from logitkit.fitting.by_c import Problem

#: The rows that are looked at for an order, and the fewest that must show it.
_SAMPLED_ROWS, _LEAST_RUN = 1000, 10


def splitter_for(cv: Any, X: Any, codes: Ints) -> Any:
    """scikit-learn's, except that the default folds of sorted rows are shuffled.

    Its folds are consecutive rows of each class. If those are sorted by a predictor, the first
    fold has the events that the other folds' fit expects least, and the strongest penalty wins.
    """
    splitter = check_cv(cv, codes, classifier=True)
    if not (cv is None or isinstance(cv, Integral)) or not _sorted_by_a_column(X, codes):
        return splitter
    if cv is None:
        return StratifiedKFold(splitter.n_splits, shuffle=True, random_state=0)
    notify(
        f"The rows are sorted by a column of X, and cv={cv} cuts them in that order, which may "
        f"choose too strong a penalty. Leave cv out, or give StratifiedKFold({cv}, shuffle=True)."
    )
    return splitter


def _sorted_by_a_column(X: Any, codes: Ints) -> bool:
    """Judged in the commonest class, since rows may be sorted by the outcome first."""
    rows = np.flatnonzero(codes == np.bincount(codes).argmax())
    if len(rows) < 2 * _LEAST_RUN:
        return False
    sample = X[rows[:: 1 + len(rows) // _SAMPLED_ROWS]]
    sample = sample.compute() if is_dask(sample) else sample
    rises, falls = (sample[1:] > sample[:-1]).sum(axis=0), (sample[1:] < sample[:-1]).sum(axis=0)
    # One turn is allowed, as for a middle level's indicator, or gaps that were sorted last.
    runs_one_way = np.minimum(rises, falls) <= 1
    # A column that is constant but for a row or two passes that test, and shows no order.
    varies = (sample[_LEAST_RUN:] != sample[:-_LEAST_RUN]).sum(axis=0) >= _LEAST_RUN
    return bool((runs_one_way & varies).any())


@dataclass
class Search:
    rows: TrainingRows
    whole: Problem
    #: Each row's place in the classes, and its weight without the class's.
    codes: Ints
    sample_weight: Floats | None
    #: A scikit-learn scorer, or None for the log loss, and its arguments for all the rows.
    scorer: Any
    score_params: dict[str, Any]

    def problem(self, train: Ints) -> Problem:
        times = np.bincount(train, minlength=len(self.codes)).astype(np.float64)
        rows = self.rows
        if rows.blocks.in_memory:
            return self.whole.fold(times)
        if self.sample_weight is not None:
            times *= self.sample_weight
        if rows.class_factors is not None:
            times *= rows.class_factors[self.codes]
        return training_rows(rows.X, self.codes, times, None).problem(self.whole.design.intercept)

    def held_out(self, test: Ints) -> Callable[[Floats, float], float]:
        """The score on these rows, as a function of a fit's coefficients and its C."""
        X, codes = self.rows.X[test], self.codes[test]
        X = X if self.rows.blocks.in_memory else X.persist()
        params = check_method_params(self.codes, self.score_params, test)
        scorer = self.scorer and _knowing_classes(self.scorer, self.rows.classes)

        def score(coef: Floats, C: float) -> float:
            model = LogisticRegression(C=C)
            model.classes_, model.n_features_in_ = self.rows.classes, X.shape[1]
            model.coef_, model.intercept_ = coef[:, 1:], coef[:, 0]
            if scorer is None:
                return _log_likelihood(np.asarray(model.predict_proba(X)), codes, **params)
            return float(scorer(model, X, self.rows.classes[codes], **params))

        return score


def _log_likelihood(probabilities: Floats, codes: Ints, sample_weight: Any = None) -> float:
    """scikit-learn's "neg_log_loss", whose own checks take longer than a fold's fit."""
    own = probabilities[np.arange(len(codes)), codes].clip(2.0**-52, 1 - 2.0**-52)
    return float(np.average(np.log(own), weights=sample_weight))


def _knowing_classes(scorer: Any, classes: Array) -> Any:
    """Tell a metric all the labels, if it asks, since a fold may lack some."""
    metric = getattr(scorer, "_score_func", None)
    accepted = inspect.signature(metric).parameters if metric is not None else {}
    if "labels" not in accepted:
        return scorer
    known = {"labels": classes}
    if len(classes) == 2 and "pos_label" in accepted:
        known["pos_label"] = classes[1]
    told = copy.copy(scorer)
    told._kwargs = known | scorer._kwargs
    return told
