"""`logitkit predict`: the input's rows, a part at a time, with their scores."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from logitkit.analysis.contributions import Explainer, greatest
from logitkit.analysis.intervals import USUAL_LEVEL, interval_scorer
from logitkit.analysis.scoring import (
    Scorer,
    Unscored,
    block_probabilities,
    class_numbers,
    score_rows,
)
from logitkit.arrays import Array, Floats
from logitkit.cli import terminal
from logitkit.cli.commands import load_with_threshold
from logitkit.cli.files import check_outputs, opened
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.model.model import Model
from logitkit.tables.columns import Frame
from logitkit.tables.write import output_format, write_scored

MOST_REASONS = 100


def predict(arguments: Namespace) -> None:
    out = None if arguments.out == "-" else arguments.out
    check_outputs({"--out": out}, [arguments.model, *arguments.data])
    output_format(out)
    if arguments.level is not None and not arguments.interval:
        raise OptionError("--level has no effect without --interval.")
    if arguments.reasons is not None and not 0 < arguments.reasons <= MOST_REASONS:
        raise OptionError(f"--reasons must be from 1 to {MOST_REASONS}, not {arguments.reasons}.")
    model = load_with_threshold(arguments)
    explainer = Explainer(model) if arguments.reasons else None
    encoding, gaps = model.table_encoding, Unscored()
    scorer: Scorer = partial(block_probabilities, model)
    kinds = ["probability"]
    if arguments.interval:
        scorer = interval_scorer(model, USUAL_LEVEL if arguments.level is None else arguments.level)
        kinds += ["lower", "upper"]
    by_class = model.outcome.by_class
    suffixes = [f"_{label}" for label in model.classes] if by_class else [""]
    names = [kind + suffix for kind in kinds for suffix in suffixes]

    def score(frame: Frame) -> dict[str, Any]:
        nonlocal gaps
        if out is None:
            terminal.before_results()
        if within_sets is None:
            values, more = score_rows(encoding, model.estimate, scorer, arguments.unseen, frame)
            gaps += more
        else:
            values = within_sets[frame.positions]
        values = values.reshape(len(frame), len(names))
        columns = list(zip(names, values.T, strict=True))
        probabilities = values[:, : len(suffixes)] if by_class else values[:, 0]
        columns.insert(len(suffixes), ("prediction", _predictions(model, probabilities)))
        if explainer is not None:
            parts = explainer.of_usable_rows(frame)
            parts[np.isnan(values[:, 0])] = np.nan
            variables = pa.array(list(encoding.variables), pa.string())
            for rank, places in enumerate(greatest(parts, arguments.reasons).T, 1):
                columns.append((f"reason_{rank}", _taken(variables, places)))
        return dict(columns)

    with opened(arguments.data, arguments) as table:
        table.known = encoding.conventions
        # A set's rows may lie anywhere, so these are found before any row is written.
        within_sets = (
            model.probability(table, unseen=arguments.unseen) if model.roles.matched else None
        )
        write_scored(table, list(encoding.variables), encoding.types, score, out, arguments.raw)
    for notice in gaps.notices():
        notify(notice)


def _predictions(model: Model, probabilities: Floats) -> Any:
    """The outcome's own values, in one Arrow type whatever rows a part has."""
    classes, numbers = model.classes, class_numbers(model, probabilities)
    alike = len({type(label) for label in classes}) == 1
    return _taken(pa.array(classes if alike else map(str, classes)), numbers)


def _taken(values: Any, places: Array) -> Any:
    """A place of -1 gives a null."""
    return values.take(pa.array(places, mask=places < 0))
