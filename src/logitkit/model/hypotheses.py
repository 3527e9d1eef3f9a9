"""Tests of terms and of linear functions of a model's coefficients."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import OptionError, did_you_mean
from logitkit.feedback import notify, progress
from logitkit.formula.factors import Term
from logitkit.inference import wald
from logitkit.inference.profile import Surface
from logitkit.inference.wald import ChiSquared
from logitkit.model import coefficients
from logitkit.model.intervals import functions_of, require_errors, require_likelihood, takes_long
from logitkit.model.result import Training, parameter_names, parameter_places
from logitkit.solve.maximum import maximise_likelihood

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.model import Model

#: From coefficients to hold at zero, to the statistic against the whole model and its df.
Dropper = Callable[[Mask], tuple[float, int]]


def coefficients_in(model: Model, terms: Sequence[Term]) -> Mask:
    """In the order of `model.coef`."""
    columns = {column for term in terms for column in term.columns}
    return np.tile([name in columns for name in model.encoding.names], model.estimate.equations)


def estimated(model: Model) -> Mask:
    places: Ints = parameter_places(model.encoding, model.estimate.equations)
    return model.estimate.estimated[places]


def test_name(model: Model, test: str | None) -> str:
    """The test to use: as asked, or the best one that is valid."""
    if test not in (None, "lr", "wald"):
        raise OptionError(f"test must be 'lr' or 'wald', not {test!r}.")
    require_errors(model, "tests")
    if test == "wald" or (test is None and model.result.cov != "model"):
        return "Wald"
    require_likelihood(model, "likelihood-ratio tests", "test='wald'")
    return "penalised likelihood ratio" if model.options.firth else "likelihood ratio"


def dropper(model: Model, test: str, data: Any) -> Dropper:
    kept = estimated(model)
    if test == "Wald":
        return lambda out: (
            wald.joint_chi2(model.estimate, functions_of(model, out & kept)),
            int((out & kept).sum()),
        )
    training = model.training(data)
    if _needs_refits(model):
        return lambda out: _refitted(model, training, out)
    assert training.optimum is not None
    surface = Surface.around(training.optimum)

    def by_holding(out: Mask) -> tuple[float, int]:
        if not (out & kept).any():
            return 0.0, 0
        with borrowed_cores_for(training.rows.blocks):
            return surface.chi2(functions_of(model, out & kept)), int((out & kept).sum())

    return by_holding


def _needs_refits(model: Model) -> bool:
    return not model.options.firth and (model.separation is not None or not estimated(model).all())


def slow_to_test(model: Model) -> bool:
    """Whether a likelihood-ratio test of every term would take long."""
    from_scratch = _needs_refits(model) or model.options.firth  # these compute Hessians
    passes = 30 + 6 * len(model.estimate.centre) * model.estimate.equations if from_scratch else 5
    return takes_long(model, len(model.table_encoding.terms), passes)


def _refitted(model: Model, training: Training, out: Mask) -> tuple[float, int]:
    """The smaller model has its own limit, and may take back columns that were dependent."""
    assert training.maximum is not None
    if not out.any():
        return 0.0, 0
    objective = training.objective
    free = objective.free_mask().copy()
    free[parameter_places(model.encoding, model.estimate.equations)[out]] = False
    with borrowed_cores_for(training.rows.blocks):
        smaller = maximise_likelihood(objective.but(free=free), model.encoding.slots)
    rank = int(smaller.objective.free_mask().sum())
    return 2 * (smaller.optimum.loss - training.maximum.optimum.loss), model.stats.rank - rank


def overall_test(model: Model) -> ChiSquared:
    """Against the model with no predictors."""
    stats, test = model.stats, "penalised " * bool(model.options.firth) + "likelihood ratio"
    if model.result.cov == "model":
        return ChiSquared(stats.lr_chi2, stats.lr_df, stats.lr_p, test)
    slopes = coefficients_in(model, model.table_encoding.terms)
    return ChiSquared.of(*dropper(model, "Wald", None)(slopes), "Wald")


def term_tester(model: Model, test: str, data: Any) -> Callable[[Term], ChiSquared]:
    """Type II: each term against the model that lacks the terms which contain it."""
    drop, known = dropper(model, test, data), dict[frozenset[Term], tuple[float, int]]()

    def without(dropped: list[Term]) -> tuple[float, int]:
        if (key := frozenset(dropped)) not in known:
            known[key] = drop(coefficients_in(model, dropped))
        return known[key]

    def of_term(term: Term) -> ChiSquared:
        containing = [other for other in model.table_encoding.terms if term.factors < other.factors]
        (less, df_less), (more, df_more) = without([term, *containing]), without(containing)
        return ChiSquared.of(less - more, df_less - df_more, test)

    return of_term


def anova(model: Model, test: str | None, data: Any) -> pd.DataFrame:
    import pandas as pd

    test, terms = test_name(model, test), model.table_encoding.terms
    of_term, rows = term_tester(model, test, data), []
    with progress("Testing terms", len(terms)) as advance:
        for term in terms:
            found = of_term(term)
            rows.append((found.chi2, found.df, found.p))
            advance(1)
    names = pd.Index([term.name for term in terms], name="term")
    table = pd.DataFrame(rows, names, ["chi2", "df", "p"])
    table.attrs["test"] = test
    if lacking := list(table.index[table["chi2"].isna() & (table["df"] > 0)]):
        notify(
            f"There is no Wald test for {', '.join(lacking[:10])}: a coefficient diverges, or "
            "there are too few clusters to test so many at once."
        )
    return table


def contrast(model: Model, spec: Any, level: float) -> pd.DataFrame:
    import pandas as pd

    root = require_errors(model, "tests or intervals")
    names, functions, targets = _read_contrasts(model, spec)
    values = model.estimate.theta @ functions - targets
    errors = np.linalg.norm(functions.T @ root, axis=1)
    blank = wald.undetermined(model.estimate, functions)
    values[blank] = errors[blank] = np.nan
    table = coefficients.wald_table(values, errors, level)
    return coefficients.as_frame(table, pd.Index(names, name="contrast"))


def wald_test(model: Model, spec: Any) -> ChiSquared:
    require_errors(model, "tests")
    _, functions, targets = _read_contrasts(model, spec)
    weights = functions / np.abs(functions).max(axis=1, keepdims=True).clip(min=1e-300)
    if np.linalg.matrix_rank(weights / np.linalg.norm(weights, axis=0)) < len(targets):
        raise OptionError("Some of the contrasts follow from the others. Leave those out.")
    return ChiSquared.of(wald.joint_chi2(model.estimate, functions, targets), len(targets), "Wald")


def _read_contrasts(model: Model, spec: Any) -> tuple[list[str], Floats, Floats]:
    """Names, functions of theta in columns, and the values that they are tested against."""
    from logitkit.report.text import label

    labels = [label(name) for name in parameter_names(model, model.estimate.equations)]
    several = np.ndim(spec) == 2 or (
        isinstance(spec, list | tuple) and all(isinstance(s, str | Mapping) for s in spec)
    )
    names, rows = [], []
    for item in list(np.asarray(spec) if np.ndim(spec) == 2 else spec) if several else [spec]:
        if isinstance(item, str):
            names.append(item)
            rows.append(_parse(item, labels))
            continue
        if hasattr(item, "keys"):
            by_label = {label(name): weight for name, weight in item.items()}
            for name in by_label.keys() - set(labels):
                raise OptionError(f"There is no coefficient {name!r}.{did_you_mean(name, labels)}")
            item = [by_label.get(name, 0) for name in labels]
        try:
            rows.append(np.append(np.asarray(item, float).reshape(len(labels)), 0.0))
        except (TypeError, ValueError):
            raise OptionError(
                "A contrast is text such as 'a - b', a dict from coefficients to weights, or "
                f"{len(labels)} weights in the order of model.coef."
            ) from None
        pairs = [(w, name) for w, name in zip(rows[-1], labels, strict=False) if w]
        names.append(" + ".join(f"{w:g} * {name}" for w, name in pairs).replace("+ -", "- "))
    matrix = np.array(rows).reshape(-1, len(labels) + 1)
    used = np.count_nonzero(matrix[:, :-1], axis=0) > 0
    if not len(matrix) or not np.isfinite(matrix).all() or not matrix[:, :-1].any(axis=1).all():
        raise OptionError("A contrast needs finite weights, at least one of which is not zero.")
    if (dropped := used & ~estimated(model)).any():
        raise OptionError(f"{labels[dropped.argmax()]} was dropped as dependent on other columns.")
    return names, functions_of(model, used) @ matrix[:, :-1][:, used].T, matrix[:, -1]


def _parse(text: str, labels: list[str]) -> Floats:
    """Weights, then the target. Names are swapped for plain ones, as they may hold operators."""
    from formulaic.utils.constraints import LinearConstraints

    met: dict[str, str] = {}
    known = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    pattern = rf"`({known})`|(?<![\w.])({known})(?![\w.])"
    plain = re.sub(pattern, lambda m: met.setdefault(m[1] or m[2], f"_{len(met)}_"), text)
    if word := re.search(r"(?<![\w.])(?!_\d+_)[^\W\d][^\s+*/=-]*", plain):
        raise OptionError(f"There is no coefficient {word[0]!r}.{did_you_mean(word[0], labels)}")
    exponent = r"(?<![\w.])(\d+\.?\d*|\.\d+)[eE][+-]?\d+"  # which formulaic cannot read
    plain = re.sub(exponent, lambda m: np.format_float_positional(float(m[0]), trim="0"), plain)
    try:
        found = LinearConstraints.from_spec(plain, list(met.values()))
        (weights,), (target,) = found.constraint_matrix, found.constraint_values
    except Exception:  # formulaic raises errors of many kinds
        raise OptionError(
            f"{text!r} is not one linear function of the coefficients, such as 'a - 2 * b = 1'."
        ) from None
    row = np.zeros(len(labels) + 1)
    row[[*map(labels.index, met), -1]] = [*weights, target]
    return row
