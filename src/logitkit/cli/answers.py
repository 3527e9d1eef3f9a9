"""`logitkit fit --odds-ratios`, `--margins`, `--table` and `--plot`, with their own flags."""

import os
import warnings
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from logitkit.analysis import variable_ratios
from logitkit.analysis.steps import needed_steps
from logitkit.analysis.variable_ratios import VariableRatios
from logitkit.atomic import atomic_write
from logitkit.errors import OptionError
from logitkit.feedback import Notice
from logitkit.layout import Sections
from logitkit.model.model import Model
from logitkit.report import answers
from logitkit.report.quoting import check_digits, checked_steps, checked_wording

#: Each flag, with those of which it needs one.
_SHAPING = {
    "by": ("odds_ratios", "margins"),
    "values": ("odds_ratios",),
    "reference": ("odds_ratios",),
    "scale": ("margins",),
    "margins_subset": ("margins",),
    "label": ("table", "plot", "odds_ratios"),
    "per": ("table", "plot", "odds_ratios", "margins"),
    "digits": ("table", "plot"),
}
#: JSON keeps the data's own names, and its marginal effects are per unit.
_NOT_IN_JSON = {"label": "odds_ratios", "per": "margins"}
_PICTURES = (".png", ".svg", ".pdf", ".eps", ".tif", ".tiff")
#: What journals ask of a picture that is not drawn in lines.
_DOTS_AN_INCH = 300


def check(asked: Namespace) -> None:
    for name, served in _SHAPING.items():
        where = ""
        if asked.json and not asked.report and name in _NOT_IN_JSON:
            served, where = tuple(s for s in served if s != _NOT_IN_JSON[name]), "With --json, "
        if getattr(asked, name) is not None and not any(getattr(asked, s) for s in served):
            flag, *needed = (f"--{word.replace('_', '-')}" for word in (name, *served))
            raise OptionError(f"{where}{flag} has no effect without {' or '.join(needed)}.")
    check_digits(asked.digits)
    if asked.plot and os.path.splitext(asked.plot)[1].lower() not in _PICTURES:
        raise OptionError(
            f"The plot's file must end in {', '.join(_PICTURES)}: not {asked.plot!r}."
        )


def sections(model: Model, asked: Namespace, data: Any) -> dict[str, Sections]:
    """By title. `data` is the training table."""
    found = {}
    if asked.odds_ratios:
        words = checked_wording(model.table_encoding, dict(asked.label or ()))
        part = answers.of_variable(model, _ratios(model, asked), words, asked.ci)
        found[f"Odds ratios of {asked.odds_ratios}"] = part
    if asked.margins:
        found["Average marginal effects"] = answers.marginal_effects(
            model, asked.level, _steps(model, asked), asked.scale,
            asked.by, asked.margins_subset, data,
        )  # fmt: skip
    return found


def as_json(model: Model, asked: Namespace, data: Any) -> dict[str, Any]:
    from logitkit.analysis.effects import margins

    found: dict[str, Any] = {}
    if asked.odds_ratios:
        ratios = _ratios(model, asked)
        table = variable_ratios.as_frame(model, ratios)
        keys = table.index.to_frame(index=False).to_dict("records")
        found["odds_ratios"] = table.attrs | {
            "variable": asked.odds_ratios,
            "interaction": ratios.interaction and asdict(ratios.interaction.found),
            "rows": [
                {"at": key, **row} for key, row in zip(keys, table.to_dict("records"), strict=True)
            ],
        }
    if asked.margins:
        scale = asked.scale or "difference"
        table = margins(model, None, asked.level, scale, asked.by, asked.margins_subset, data)
        found["margins"] = table.to_dict("records")
    return found


def _steps(model: Model, asked: Namespace) -> dict[str, float]:
    return needed_steps(model) | checked_steps(model.table_encoding, dict(asked.per or ()))


def _subgroups(model: Model, asked: Namespace) -> dict[str, list[str] | None]:
    """`--by age=40,60` gives a number's values."""
    found: dict[str, list[str] | None] = {}
    for text in asked.by or ():
        name, _, values = text.rpartition("=")
        if name and text not in model.table_encoding.variables:
            found[name.strip()] = values.split(",")
        else:
            found[text] = None
    return found


def _ratios(model: Model, asked: Namespace) -> VariableRatios:
    name = asked.odds_ratios
    return variable_ratios.variable_ratios(
        model, name, _subgroups(model, asked), asked.values, asked.reference,
        dict(asked.per or ()).get(name), asked.ci, asked.level, _steps(model, asked),
    )  # fmt: skip


def write_page(model: Model, asked: Namespace, data: Any) -> None:
    """The report, with the tables that the terminal shows."""
    from logitkit.report.page import write_report

    # Unless flags shape them, the page's own marginal effects are the same, in its own steps.
    shaped = asked.by or asked.margins_subset or asked.scale
    on_the_page = Namespace(**vars(asked) | {"margins": asked.margins and shaped})
    with warnings.catch_warnings(action="ignore", category=Notice):  # the terminal has had them
        more = sections(model, on_the_page, data)
    write_report(model, asked.report, None, asked.ci, asked.level, asked.contrast or None, more)


def write_files(model: Model, asked: Namespace) -> None:
    labels, per = dict(asked.label or ()), dict(asked.per or ())
    shared = {"labels": labels, "level": asked.level, "ci": asked.ci}
    if asked.table:
        model.publication_table(path=asked.table, per=per, digits=asked.digits, **shared)
    if not asked.plot:
        return
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    if name := asked.odds_ratios:
        chosen = {"values": asked.values, "reference": asked.reference, "per": per.get(name)}
        by = _subgroups(model, asked)
        model.plot.odds_ratio(name, by=by, digits=asked.digits, **chosen, **shared)
    else:
        model.plot.odds_ratios(per=per, digits=asked.digits, **shared)
    with atomic_write(asked.plot) as file:
        plt.savefig(file, format=os.path.splitext(asked.plot)[1][1:].lower(), dpi=_DOTS_AN_INCH)
    plt.close()
