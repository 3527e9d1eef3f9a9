"""That the parts of a stored model fit one another, which the schema's types cannot say."""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from logitkit.errors import ModelFileError
from logitkit.evaluate.evaluation import Evaluation
from logitkit.fitting.options import Options, check_options
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Penalty, Result
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ModelFileError(problem)


def check_estimate(result: Result, encoding: Encoding | MatrixEncoding) -> None:
    """The numbers must fit the encoding and the family: kernels index by them unchecked."""
    estimate, width = result.estimate, encoding.width
    size, centre = estimate.family.size(width), estimate.centre
    require(estimate.theta.shape == (size,), "it has the wrong number of coefficients")
    lengths = range(width) if isinstance(encoding, Encoding) else (0, width - 1)
    require(centre.ndim == 1 and len(centre) in lengths, "the centre does not fit the columns")
    finite = np.isfinite(estimate.theta).all() and np.isfinite(centre).all()
    require(finite, "a coefficient or a centre is not a number")
    for matrix in (estimate.root, estimate.flat, estimate.one_cluster, estimate.withheld):
        fits = matrix is None or (matrix.ndim == 2 and len(matrix) == size)
        require(fits, "the covariance is misshapen")
        require(matrix is None or np.isfinite(matrix).all(), "a covariance is not a number")
    errors = estimate.own_errors
    require(errors is None or errors.shape == (size,), "the errors do not fit the coefficients")
    require(estimate.df >= 0, "the degrees of freedom are impossible")
    if (dependences := estimate.dependences) is not None:
        count = dependences.tolerances.size
        shapes = [
            dependences.combinations.shape,
            dependences.tolerances.shape,
            dependences.scales.shape,
        ]
        fits = count > 0 and shapes == [(width, count), (count,), (width,)]
        require(fits, "the dependences are misshapen")
    require(result.digest is None or result.digest.shape == (3, width), "the digest is misshapen")


def check_fit(fit: Fit) -> None:
    _check_options(fit.options)
    _check_family(fit)
    _check_findings(fit)
    if fit.result.penalty is not None:
        _check_penalty(fit.result.penalty)
    if fit.cv_scores is not None:
        _check_scores(fit.cv_scores, len(fit.classes))


def check_named_coefficients(
    fit: Fit, written: dict[str, float], expected: dict[str, float]
) -> None:
    """Someone who edits the readable coefficients must not think that the model has changed."""
    require(written.keys() == expected.keys(), "the coefficients' names do not fit the encoding")
    # An intercept is a sum, whose rounding differs between machines.
    theta, centre = np.abs(fit.estimate.theta), np.abs(fit.estimate.centre)
    slack = 1e-12 * theta.sum() * (1 + centre.max(initial=0))
    found = [written[name] for name in expected]
    same = np.allclose(found, list(expected.values()), rtol=1e-12, atol=slack, equal_nan=True)
    require(same, "'coefficients' and 'estimate' disagree")


def _check_options(options: Options) -> None:
    values = {field: getattr(options, field.name) for field in fields(Options)}
    given = {field.name: value for field, value in values.items() if value != field.default}
    roles = {
        "sampling_weights": given.pop("sampling", None),
        "cluster": given.pop("clustered", None),
    }
    check_options(given, roles)


def _check_family(fit: Fit) -> None:
    kind, roles, family = fit.outcome.kind, fit.roles, fit.family.name
    by_outcome = (kind == "multinomial", kind == "ordinal", kind == "counts")
    by_roles = (roles.multinomial, bool(roles.ordinal), bool(roles.trials))
    require(by_outcome == by_roles, "the roles do not fit the outcome")
    ordinal, matched = family == "ordinal", family == "matched"
    found = (bool(roles.ordinal), roles.matched is not None, fit.result.sets is not None)
    require(found == (ordinal, matched, matched), "the roles do not fit the family")
    one_event = kind in ("binary", "counts")
    fits = (family != "mixed" or one_event) and (family != "multinomial" or not one_event)
    require(fits, "the family does not fit the outcome")
    if ordinal:
        cuts = fit.family.link(fit.estimate.theta).cuts
        require((np.diff(cuts) >= 0).all(), "the cutpoints are out of order")


def _check_findings(fit: Fit) -> None:
    result, stats, separation, costs = fit.result, fit.stats, fit.separation, fit.costs
    require(fit.estimate.root is None or result.penalty is None, "the covariance does not belong")
    require(result.penalty is not None or not fit.options.penalised, "the penalty is missing")
    counts = (*stats.class_counts, stats.nobs)
    fits = len(stats.class_counts) == len(fit.classes)
    require(fits and all(0 < n < math.inf for n in counts), "the counts are impossible")
    require(costs is None or (costs.ndim == 1 and len(costs)), "the cost history is misshapen")
    require(math.isfinite(result.prevalence_shift), "the prevalence's correction is not a number")
    kinds = {"model"}
    if fit.options.robust and fit.estimate.root is not None:
        kinds = {"hc0", "hc1", "hc2", "hc3", "sampling", "cluster" if result.clusters else "hc0"}
    require(result.cov in kinds, "its errors' kind is unknown")
    if (profile := result.profile) is not None:
        shapes = {profile.lower.shape, profile.upper.shape, profile.p.shape}
        require(shapes == {fit.places.shape}, "the profile intervals do not fit the coefficients")
    if separation is not None:
        terms = [*separation.terms, *separation.alone]
        require(set(fit.names).issuperset(terms), "a separated term is not in the model")
        lengths = {len(set(separation.terms)), len(separation.status), len(separation.events)}
        counted = all(math.isfinite(sum(pair)) for pair in separation.events if pair)
        require(lengths == {len(separation.terms)} and counted, "the separation is inconsistent")


def _check_penalty(penalty: Penalty) -> None:
    curves = (penalty.alphas, penalty.cv_mean, penalty.cv_se)
    shapes = {None if curve is None else curve.shape for curve in curves}
    if penalty.path is not None:
        shapes.add(penalty.path.shape[:-1])
    require(len(shapes) == 1 and (penalty.alpha > 0 or not penalty.folds), "the penalty is damaged")


def _check_scores(scores: Evaluation, classes: int) -> None:
    sizes = len(scores.classes), len(scores.by_class), scores.confusion.shape
    expected = classes, classes if classes > 2 else 1, (classes, classes)
    require(sizes == expected, "cv_scores has other classes")
    counts = [*scores.confusion.flat, *(each.count for each in scores.by_class), scores.nobs]
    require(all(map(math.isfinite, counts)) and scores.nobs > 0, "cv_scores lacks counts")
