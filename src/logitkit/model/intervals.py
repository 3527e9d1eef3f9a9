"""A model's profile intervals, and its intervals for predictions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.inference import remedies, wald
from logitkit.inference.profile import MOST_SHRUNK_TERMS, Profile, Surface, profile
from logitkit.model.result import Training, parameter_names, parameter_places
from logitkit.solve.optimise import MAX_ITER

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.model import Model
    from logitkit.model.scoring import Scorer

USUAL_LEVEL = 0.95


def require_errors(model: Model, what: str) -> Floats:
    """The root of the covariance, which a penalised fit lacks."""
    if model.estimate.root is None:
        raise OptionError(
            f"A penalised fit has no {what}: the penalty biases the coefficients on purpose, so "
            "the usual ones would be wrong. Fit without alpha and bounds, or with firth=True."
        )
    return model.estimate.root


def require_likelihood(model: Model, what: str, instead: str) -> None:
    require_errors(model, what)
    if model.result.cov != "model":
        raise OptionError(
            f"There are no {what} with robust or clustered errors or sampling weights, since they "
            f"would trust the likelihood that those distrust. Use {instead}."
        )


def functions_of(model: Model, chosen: Ints | Mask | slice = slice(None)) -> Floats:
    """A column for each chosen coefficient, whose product with theta is that coefficient."""
    estimate = model.estimate
    places = parameter_places(model.encoding, estimate.equations)[chosen]
    functions = np.zeros((len(estimate.theta), len(places)))
    functions[places, np.arange(len(places))] = 1.0
    for column in np.flatnonzero(places % estimate.width == 0):
        functions[places[column] + 1 :][: len(estimate.centre), column] = -estimate.centre
    return functions


def diverging(model: Model) -> Mask:
    """In the order of `model.coef`."""
    terms = set(model.separation.terms) if model.separation else set()
    return np.array([name in terms for name in parameter_names(model, model.estimate.equations)])


def profiled_by_default(model: Model, data: Any = None) -> bool:
    """A scikit-learn estimator's model keeps no rows, and so may have no profile to show."""
    if not wants_profile(model):
        return False
    has_rows = model.has_rows or data is not None
    return model.result.profile is not None or (has_rows and not too_many_to_profile(model))


def too_many_to_profile(model: Model) -> bool:
    """Firth's method was asked for, and its intervals with it, so those are never too many."""
    if model.options.firth or model.separation is None:
        return False
    return len(model.separation.terms) > MOST_SHRUNK_TERMS


def wants_profile(model: Model) -> bool:
    """Wald's intervals are poor for Firth's estimates and for shrunk terms."""
    shrunk = model.separation is not None and model.separation.remedy == "shrink"
    return (shrunk or bool(model.options.firth)) and model.result.cov == "model"


def profile_tested(model: Model) -> Mask:
    """The coefficients whose limits and p-values come from the profile unless Wald's are asked."""
    if not model.options.firth:
        return diverging(model)
    places = parameter_places(model.encoding, model.estimate.equations)
    return np.asarray((places > 0) | (model.options.firth != "flic"))


def default_profile(model: Model, level: float = USUAL_LEVEL, data: Any = None) -> Profile:
    """What `table` shows unasked. At the usual level it is kept, and saved with the model."""
    kept = model.result.profile
    if kept is not None and kept.level == level:
        return kept
    chosen = profile_tested(model)
    found = _profile(model, model.training(data), chosen, level, tested=chosen)
    if level == USUAL_LEVEL:
        model.result.profile = found
    return found


def full_profile(model: Model, level: float, data: Any) -> Profile:
    require_likelihood(model, "profile intervals", "ci='wald'")
    if model.options.firth:
        return default_profile(model, level, data)
    tested = diverging(model) & wants_profile(model)
    return _profile(model, model.training(data), np.ones_like(tested), level, tested)


def _profile(model: Model, training: Training, chosen: Mask, level: float, tested: Mask) -> Profile:
    assert training.optimum is not None
    estimate, separation = model.estimate, model.separation
    places = parameter_places(model.encoding, estimate.equations)
    intercepts, found = places % estimate.width == 0, np.full((3, len(places)), np.nan)
    chosen = chosen & estimate.estimated[places]
    shifts = intercepts * model.result.prevalence_shift
    with borrowed_cores_for(training.rows.blocks):
        if separation is not None and separation.remedy == "limit":
            found[:2, diverging(model)] = _one_sided(model, training, level)
            chosen &= ~diverging(model)
        assert training.maximum is not None
        if (which := chosen & tested).any():
            separated = None if model.options.firth else training.maximum.separated
            surface = Surface.around(training.optimum, separated)
            found[:, which] = profile(surface, functions_of(model, which), level, -shifts[which])
        if (which := chosen & ~tested).any():  # under separation, these keep the limit's figures
            surface = Surface.around(training.maximum.optimum)
            found[:, which] = profile(surface, functions_of(model, which), level)
    if (lost := chosen & np.isnan(found[0])).any():
        names = np.array(list(map(str, parameter_names(model, estimate.equations))))[lost]
        notice = (
            f"The profile of {', '.join(names[:10])} could not be followed in double precision, "
            "so its interval and p-value are blank. ci='wald' gives Wald's, which are rough here."
        )
        notify(notice)
        model.result.notices += [notice] * (notice not in model.result.notices)
    return Profile(level, found[0] + shifts, found[1] + shifts, found[2])


def _one_sided(model: Model, training: Training, level: float) -> Floats:
    """A coefficient that runs to one infinity still has a finite limit on the other side."""
    maximum, z = training.maximum, wald.critical_value(level)
    assert maximum is not None and model.separation is not None
    shrunk = remedies.shrink(maximum, remedies.column_facts(maximum.objective.design), MAX_ITER)
    surface = Surface.near_the_limit(maximum.objective, shrunk, maximum.optimum.loss)
    pairs = zip(functions_of(model, diverging(model)).T, model.separation.status, strict=True)
    limits = [
        (
            surface.limit(function, -z) if status == "+inf" else -np.inf,
            surface.limit(function, z) if status == "-inf" else np.inf,
        )
        for function, status in pairs
    ]
    return np.array(limits).T


def interval_scorer(model: Model, level: float) -> Scorer:
    """From a block to the probabilities, lower limits and upper limits of its rows."""
    require_errors(model, "intervals")
    z = wald.critical_value(level, model.estimate.df)
    scorer = partial(wald.prediction_intervals, model.estimate, z)
    if model.outcome.kind != "multinomial" or len(model.classes) > 2:
        return scorer

    def both_classes(block: Any) -> Floats:
        event = scorer(block)
        return np.stack([1 - event[:, [0, 2, 1]], event], axis=2).reshape(len(event), 6)

    return both_classes


def interval(model: Model, data: Any, level: float, *scoring: Any) -> pd.DataFrame:
    import pandas as pd

    columns: Any = ["prob", "lower", "upper"]
    if model.outcome.kind == "multinomial":
        columns = pd.MultiIndex.from_product([columns, model.classes], names=[None, "class"])
    values = model.score(data, interval_scorer(model, level), len(columns), *scoring)
    if not isinstance(values, np.ndarray):
        return values.to_dask_dataframe(columns=list(columns))  # type: ignore[no-any-return]
    return pd.DataFrame(values, data.index if isinstance(data, pd.DataFrame) else None, columns)
