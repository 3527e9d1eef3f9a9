"""`evaluate`, `explain`, `sql`, `python` and `example`."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

import logitkit as lk
from logitkit.atomic import atomic_write
from logitkit.cli import terminal
from logitkit.cli.files import check_outputs, opened
from logitkit.errors import OptionError
from logitkit.words import printable

if TYPE_CHECKING:
    from logitkit.model.model import Model


def load_with_threshold(arguments: Namespace) -> "Model":
    from logitkit.fitting.options import Options, check_options

    model = lk.load(arguments.model)
    given = {"threshold": arguments.threshold, "costs": arguments.costs}
    costs = check_options(given, model.roles.kinds()).costs
    if costs is not None:
        model.options = replace(model.options, costs=costs, threshold=Options.threshold)
        model.threshold = model.options.decision_threshold
    elif arguments.threshold is not None:
        model.threshold = arguments.threshold
    return model


def evaluate(arguments: Namespace) -> None:
    _check_evaluate(arguments)
    model, changed = load_with_threshold(arguments), None
    other = arguments.compare and lk.load(arguments.compare)
    options = {name: getattr(arguments, name) for name in ("bootstrap", "cv", "seed", "unseen")}
    unseen = arguments.unseen or "missing"
    with opened(arguments.data, arguments) as table:
        scores = model.evaluate(table, by=arguments.by, **options)
        if other:
            scores.comparison = model.compare_auc(other, table, unseen=unseen)
        if arguments.recalibrate:
            changed = model.recalibrate(table, arguments.recalibrate == "slope", unseen=unseen)
            account = changed.result.warnings[0]
            scores.notes.append(f"These are the original model's scores. The one saved: {account}")
        if arguments.report:
            from logitkit.report.page import write_evaluation

            write_evaluation(model, scores, arguments.report)
        if arguments.out:
            (changed or model).save(arguments.out)
    if arguments.json:
        terminal.show_json(scores.to_json())
    else:
        terminal.show(str(scores))


def _check_evaluate(arguments: Namespace) -> None:
    changes = arguments.threshold, arguments.costs, arguments.recalibrate
    if arguments.out and changes == (None, None, None):
        raise OptionError(
            "--out saves a changed model, so it needs --costs or --threshold, or --recalibrate."
        )
    if arguments.recalibrate and not arguments.out:
        raise OptionError("--recalibrate makes a new model, so it needs --out.")
    refits = arguments.cv is not None or arguments.bootstrap is not None
    if arguments.seed is not None and not refits:
        raise OptionError("--seed has no effect without --cv or --bootstrap.")
    if arguments.compare and refits:
        raise OptionError("--compare tests the models as they are, without --cv or --bootstrap.")
    others = [arguments.compare] if arguments.compare else []
    check_outputs({"--report": arguments.report}, [arguments.model])
    check_outputs({"--report": arguments.report, "--out": arguments.out}, arguments.data + others)


def explain(arguments: Namespace) -> None:
    check_outputs({"--out": arguments.out}, arguments.data)
    from logitkit.lesson.page import write_explanation

    with opened(arguments.data, arguments) as table:
        target, *features = map(table.header.resolve, [arguments.target, *arguments.feature])
        write_explanation(table, target, features, arguments.positive, arguments.out)


def sql(arguments: Namespace) -> None:
    from logitkit.export.sql import as_script

    model = lk.load(arguments.model)
    found = model.to_sql(arguments.dialect, unseen=arguments.unseen, lookup=arguments.lookup)
    text = as_script(found, arguments.dialect)
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    terminal.show(text)


def python(arguments: Namespace) -> None:
    out = None if arguments.out == "-" else arguments.out
    check_outputs({"--out": out}, [arguments.model])
    # Python reads its source as UTF-8, whatever the terminal's encoding is.
    source = lk.load(arguments.model).to_python(unseen=arguments.unseen).encode()
    if out is None:
        sys.stdout.buffer.write(source)
        return
    with atomic_write(out) as file:
        file.write(source)


def example(arguments: Namespace) -> None:
    source = lk.example_path(arguments.name)
    if arguments.out in (None, "-"):
        sys.stdout.write(source.read_text("utf-8"))
        return
    check_outputs({"--out": arguments.out}, [str(source)])
    with atomic_write(arguments.out) as file:
        file.write(source.read_bytes())
