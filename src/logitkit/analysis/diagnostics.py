"""A model's influential rows and collinear terms, as tables."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.inference import diagnostics

if TYPE_CHECKING:
    import pandas as pd


COLUMNS = ["hat", "cooks", "deviance_residual", "pearson_residual"]


def influence(fit: Fit, top: int | None = None) -> pd.DataFrame:
    import pandas as pd

    fit.require_errors("leverages or Cook's distances")
    fit.require("leverage", "influence")
    if top is not None and not (isinstance(top, int | np.integer) and top > 0):
        raise OptionError(f"top must be a positive whole number, not {top!r}.")
    optimum = fit.training().optimum
    assert optimum is not None
    sampling, design = fit.options.sampling, optimum.objective.design
    figures = partial(diagnostics.influence, optimum.theta, optimum.root, sampling)

    def strongest(rows: Any) -> Any:
        return rows if top is None else rows[np.argsort(-rows[:, 2], kind="stable")[:top]]

    parts = design.source.map(lambda b: strongest(np.column_stack([b.row_positions(), figures(b)])))
    rows = strongest(np.concatenate(parts))
    if sampling:  # only the weights' proportions mean anything
        scale = design.n_rows / sum(fit.stats.class_counts)
        rows[:, 2:] *= scale, scale**0.5, scale**0.5
    return pd.DataFrame(rows[:, 1:], pd.Index(rows[:, 0].astype(np.int64), name="row"), COLUMNS)


def vif(fit: Fit) -> pd.DataFrame:
    import pandas as pd

    root, terms = fit.require_errors("variance inflation factors"), fit.table_encoding.terms
    if not terms:
        raise OptionError("The model has no predictors, so no variance is inflated.")
    # Collinearity is in the whole information, not in a sandwich or in what a file keeps.
    if fit.result.cov != "model" or fit.estimate.withheld is not None:
        optimum = fit.training().optimum
        assert optimum is not None
        root = optimum.root
    usable = fit.estimated
    if fit.estimate.flat is not None:
        usable = usable & ~fit.diverging
    groups = [fit.places[fit.coefficients_in([term]) & usable] for term in terms]
    gvif, df = np.array(diagnostics.variance_inflation(root, groups)), list(map(len, groups))
    table = {"gvif": gvif, "df": df, "se_factor": gvif ** (0.5 / np.maximum(df, 1))}
    return pd.DataFrame(table, pd.Index([term.name for term in terms], name="term"))
