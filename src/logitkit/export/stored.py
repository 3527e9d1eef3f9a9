"""A fit as the plain values of the schema, which files and pickles both hold, and back again."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.analysis.storable import storable
from logitkit.arrays import Floats, Ints
from logitkit.export import format1, schema
from logitkit.export.consistency import check_estimate, require
from logitkit.export.records import from_plain, to_library, to_plain
from logitkit.export.stored_encoding import stored_encoding, to_encoding, to_outcome
from logitkit.export.stored_mixed import mixed_family, stored_effects
from logitkit.families.binomial import BINOMIAL
from logitkit.families.conditional import Conditional
from logitkit.families.family import Family
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Result
from logitkit.fitting.splitter import Splitter
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.inference.estimate import Estimate
from logitkit.version import __version__
from logitkit.words import label

_MOST_NAMED = 10_000


def to_values(fit: Fit) -> dict[str, Any]:
    fit = storable(fit)
    parts: dict[str, Any] = {
        "format": schema.FORMAT,
        "format_version": schema.FORMAT_VERSION,
        "written_by": f"logitkit {__version__}",
        "formula": fit.formula,
        "family": fit.family.name,
        "coefficients": named_coefficients(fit),
        "threshold": fit.threshold,
        "outcome": fit.outcome,
        "roles": fit.roles,
        "options": fit.options,
        "encoding": stored_encoding(fit.encoding),
        "estimate": _stored_estimate(fit.estimate, fit.encoding),
        "result": fit.result,
        "cv_scores": fit.cv_scores,
        "group_effects": stored_effects(fit.family),
    }
    values: dict[str, Any] = to_plain(schema.StoredModel(**parts))
    return values


def named_coefficients(fit: Fit) -> dict[str, float] | None:
    if len(fit.estimate.theta) > _MOST_NAMED:
        return None
    values = fit.estimate.coefficients()[fit.places]
    return dict(zip(map(label, fit.names), values.tolist(), strict=True))


def _stored_estimate(estimate: Estimate, encoding: Encoding | MatrixEncoding) -> schema.Estimate:
    names = set(schema.Estimate.__struct_fields__) - {"columns", "dropped"}
    return schema.Estimate(
        columns=_columns_by_slot(encoding) if isinstance(encoding, Encoding) else None,
        dropped=np.flatnonzero(~estimate.estimated).tolist(),
        **{name: getattr(estimate, name) for name in names},
    )


def _columns_by_slot(encoding: Encoding) -> list[str]:
    names = np.empty(encoding.width, object)
    names[encoding.slots] = encoding.names
    return list(names[1:])


def from_pickle(state: dict[str, Any]) -> Fit:
    return to_fit(validated(state if "format" in state else format1.as_file(state)))


def validated(values: dict[str, Any]) -> schema.StoredModel:
    if values["format_version"] == 1:
        values = format1.upgraded(values)
    return from_plain(values, schema.StoredModel)


def to_fit(stored: schema.StoredModel) -> Fit:
    encoding, outcome = to_encoding(stored.encoding), to_outcome(stored.outcome)
    require((stored.formula is None) != isinstance(encoding, Encoding), "the formula is misplaced")
    family = mixed_family(stored, encoding) or _family(
        stored.family, len(outcome.classes), stored.estimate.equations
    )
    estimate = _estimate(stored.estimate, family, encoding.width)
    result = to_library(stored.result, estimate=estimate)
    check_estimate(result, encoding)
    if isinstance(encoding, Encoding):
        result = _laid_out(result, stored.estimate.columns or [], encoding)
    cv = stored.options.cv
    options = to_library(stored.options, cv=Splitter(cv) if isinstance(cv, str) else cv)
    fit = Fit(stored.formula, encoding, outcome, to_library(stored.roles), options, result)
    if stored.threshold != fit.threshold:
        fit.threshold = stored.threshold
    fit.cv_scores = to_library(stored.cv_scores)
    return fit


def _family(name: schema.FamilyName, classes: int, equations: int) -> Family:
    family: Family
    if name == "multinomial":
        every_class = equations == classes  # a penalised fit needs no baseline
        family = Multinomial(np.eye(classes)) if every_class else Multinomial.with_baseline(classes)
    elif name == "ordinal":
        family = Ordinal(classes)
    else:
        family = Conditional() if name == "matched" else BINOMIAL
    fits = (family.classes, family.equations) == (classes, equations)
    require(fits, "the family does not fit the outcome")
    return family


def _estimate(stored: schema.Estimate, family: Family, width: int) -> Estimate:
    estimated = np.ones(stored.theta.size, bool)
    require(all(place < len(estimated) for place in stored.dropped), "an unknown column is dropped")
    estimated[stored.dropped] = False
    names = set(stored.__struct_fields__) - {"columns", "equations", "dropped"}
    fields = {name: to_library(getattr(stored, name)) for name in names}
    return Estimate(family=family, width=width, estimated=estimated, **fields)


def _laid_out(result: Result, columns: list[str], encoding: Encoding) -> Result:
    """From the stored order to the encoding's slots, which are chosen for speed and may differ."""
    estimate, wanted = result.estimate, _columns_by_slot(encoding)
    if columns == wanted and len(estimate.centre) == encoding.n_dense:
        return result
    require(sorted(columns) == sorted(wanted), "the estimate has other columns than the encoding")
    stored_slot = {name: slot for slot, name in enumerate(columns, 1)}
    slots = np.array([0, *map(stored_slot.get, wanted)])
    digest = None if result.digest is None else result.digest[:, slots]
    return replace(result, estimate=_reordered(estimate, slots, encoding.n_dense), digest=digest)


def _reordered(estimate: Estimate, slots: Ints, n_dense: int) -> Estimate:
    """`slots` has each new slot's old one. Only dense columns can be centred."""
    family, width, size = estimate.family, estimate.width, len(estimate.theta)
    places = np.append(family.places(slots, width), np.arange(size - family.extras, size))
    centre = np.pad(estimate.centre, (1, width - 1 - len(estimate.centre)))[slots]
    given_up = np.where(np.arange(width) > n_dense, centre, 0.0)

    def by_slot(values: Floats) -> Floats:
        values = values[slots]
        values[0] -= given_up @ values  # the constant takes in the centres that are given up
        return values

    def by_parameter(values: Floats | None) -> Any:
        if values is None:
            return None
        return np.concatenate(
            [*map(by_slot, family.by_slot(values)), values[size - family.extras :]]
        )

    if (dependences := estimate.dependences) is not None:
        combinations = by_slot(dependences.combinations)
        scales = np.hypot(dependences.scales[slots], given_up)
        dependences = replace(dependences, combinations=combinations, scales=scales)
    return replace(
        estimate,
        centre=centre[1 : 1 + n_dense],
        estimated=estimate.estimated[places],
        own_errors=None if estimate.own_errors is None else estimate.own_errors[places],
        dependences=dependences,
        **{
            name: by_parameter(getattr(estimate, name))
            for name in ("theta", "root", "flat", "one_cluster", "withheld")
        },
    )
