"""A model's influential rows and collinear terms, as tables."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import OptionError
from logitkit.inference import diagnostics
from logitkit.model.hypotheses import coefficients_in, estimated
from logitkit.model.intervals import diverging, require_errors
from logitkit.model.result import parameter_places

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.model import Model

COLUMNS = ["hat", "cooks", "deviance_residual", "pearson_residual"]


def influence(model: Model, data: Any, top: int | None) -> pd.DataFrame:
    import pandas as pd

    require_errors(model, "leverages or Cook's distances")
    if len(model.classes) > 2:
        raise OptionError("influence needs an outcome with two classes, not a multinomial one.")
    if top is not None and not (isinstance(top, int | np.integer) and top > 0):
        raise OptionError(f"top must be a positive whole number, not {top!r}.")
    optimum = model.training(data).optimum
    assert optimum is not None
    sampling, design = model.options.sampling, optimum.objective.design
    figures = partial(diagnostics.influence, optimum.theta, optimum.root, sampling)

    def strongest(rows: Any) -> Any:
        return rows if top is None else rows[np.argsort(-rows[:, 2], kind="stable")[:top]]

    parts = design.source.map(lambda b: strongest(np.column_stack([b.row_positions(), figures(b)])))
    rows = strongest(np.concatenate(parts))
    if sampling:  # only the weights' proportions mean anything
        scale = design.n_rows / sum(model.stats.class_counts)
        rows[:, 2:] *= scale, scale**0.5, scale**0.5
    return pd.DataFrame(rows[:, 1:], pd.Index(rows[:, 0].astype(np.int64), name="row"), COLUMNS)


def vif(model: Model, data: Any) -> pd.DataFrame:
    import pandas as pd

    root, terms = require_errors(model, "variance inflation factors"), model.table_encoding.terms
    if not terms:
        raise OptionError("The model has no predictors, so no variance is inflated.")
    # Collinearity is in the whole information, not in a sandwich or in what a file keeps.
    if model.result.cov != "model" or model.estimate.withheld is not None:
        optimum = model.training(data).optimum
        assert optimum is not None
        root = optimum.root
    usable = estimated(model)
    if model.estimate.flat is not None:
        usable = usable & ~diverging(model)
    places = parameter_places(model.encoding, model.estimate.equations)
    groups = [places[coefficients_in(model, [term]) & usable] for term in terms]
    gvif, df = np.array(diagnostics.variance_inflation(root, groups)), list(map(len, groups))
    table = {"gvif": gvif, "df": df, "se_factor": gvif ** (0.5 / np.maximum(df, 1))}
    return pd.DataFrame(table, pd.Index([term.name for term in terms], name="term"))
