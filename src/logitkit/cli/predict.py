"""`logitkit predict`: the input's rows, a part at a time, with their scores."""

from argparse import Namespace
from functools import partial
from typing import Any

import pyarrow as pa

from logitkit.arrays import Floats
from logitkit.cli import terminal
from logitkit.cli.commands import load_with_threshold
from logitkit.cli.files import check_outputs, opened
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.formula.design import Gaps
from logitkit.model.model import Model
from logitkit.model.scoring import score_frame
from logitkit.tables.columns import Frame
from logitkit.tables.write import output_format, write_scored


def predict(arguments: Namespace) -> None:
    out = None if arguments.out == "-" else arguments.out
    check_outputs({"--out": out}, [arguments.model, *arguments.data])
    output_format(out)
    if arguments.level is not None and not arguments.interval:
        raise OptionError("--level has no effect without --interval.")
    model = load_with_threshold(arguments)
    encoding, gaps = model.table_encoding, Gaps()
    limits = _interval_scorer(model, arguments.level) if arguments.interval else None

    def score(frame: Frame) -> dict[str, Any]:
        nonlocal gaps
        if out is None:
            terminal.before_results()
        apply = partial(score_frame, encoding, unseen=arguments.unseen, frame=frame)
        probabilities, more = apply(scorer=model.block_probabilities)
        gaps += more
        if probabilities.ndim == 1:
            columns = {"probability": probabilities}
        else:
            names = (f"probability_{label}" for label in model.classes)
            columns = dict(zip(names, probabilities.T, strict=True))
        columns["prediction"] = _predictions(model, probabilities)
        if limits is not None:
            columns["lower"], columns["upper"] = apply(scorer=limits)[0].T[1:]
        return columns

    with opened(arguments.data, arguments) as table:
        write_scored(table, list(encoding.variables), encoding.types, score, out, arguments.raw)
    for notice in gaps.notices():
        notify(notice)


def _interval_scorer(model: Model, level: float | None) -> Any:
    raise NotImplementedError


def _predictions(model: Model, probabilities: Floats) -> Any:
    """The outcome's own values, in one Arrow type whatever rows a part has."""
    classes, numbers = model.classes, model.class_numbers(probabilities)
    alike = len({type(label) for label in classes}) == 1
    return pa.array(classes if alike else map(str, classes)).take(
        pa.array(numbers, mask=numbers < 0)
    )
