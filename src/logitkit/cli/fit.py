"""`logitkit fit`."""

import glob
import inspect
import os
from argparse import Namespace
from dataclasses import fields
from typing import Any

from logitkit.cli import answers, findings, terminal
from logitkit.cli.files import check_outputs, opened
from logitkit.data.threads import borrowed_cores
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.fitting.options import Options
from logitkit.formula.syntax import written_column
from logitkit.model import fitting
from logitkit.tables.header import Header
from logitkit.words import listed


@borrowed_cores()
def fit(arguments: Namespace) -> None:
    paths, formula = _paths_and_formula([arguments.data, *arguments.more])
    outputs = {"--out": arguments.out, "--report": arguments.report, "--table": arguments.table}
    check_outputs(outputs | {"--plot": arguments.plot}, paths)
    findings.check_requests(arguments)
    with opened(paths, arguments) as table:
        formula = _completed(formula, arguments.target, table.header)
        model = fitting.fit(formula, table, **_options(arguments))
        result = (findings.as_json if arguments.json else findings.as_text)(model, arguments, table)
        for notice in model.result.notices:
            notify(notice)
        # The model is written last, so that a job that fails leaves an earlier one as it was.
        answers.write_files(model, arguments)
        if arguments.report:
            answers.write_page(model, arguments, table)
        if arguments.out:
            model.save(arguments.out)
    if isinstance(result, str):
        terminal.show(result)
    else:
        terminal.show_json(result)


def _paths_and_formula(words: list[str]) -> tuple[list[str], str | None]:
    """The shell may have expanded a glob, and the formula may come first, as it does in Python."""
    formulas = [word for word in words if "~" in word[1:] and not os.path.exists(word)]
    if len(words) == 1:
        if formulas and " " in words[0]:
            raise OptionError(f'Give the data too: logitkit fit DATA "{words[0]}".')
        return words, None
    if any(word in ("+", "~", os.path.expanduser("~")) for word in words[1:]):
        raise OptionError('Put the formula in quotes: logitkit fit data.csv "y ~ a + b".')
    if not formulas:
        if not (os.path.exists(words[-1]) or glob.has_magic(words[-1]) or words[-1] == "-"):
            raise OptionError(
                f"{words[-1]!r} is neither a file nor a formula, which has a ~ as in "
                '"y ~ a + b". To name only the outcome, use --target.'
            )
        return words, None
    return [word for word in words if word != formulas[-1]], formulas[-1]


def _completed(formula: str | None, target: str | None, header: Header) -> str:
    if formula is not None:
        if target is not None:
            raise OptionError("Give a formula or --target, not both.")
        return formula
    if target is None:
        names = header.names
        shown = listed(map(repr, names), 30)
        raise OptionError(
            f'Say what to predict: give --target COLUMN, or a formula such as "y ~ a + b". '
            f"The columns are {shown}."
        )
    return f"{written_column(header.resolve(target)).text} ~ ."


def _options(arguments: Namespace) -> dict[str, Any]:
    """Each of the library's options has the flag of the same name."""
    # The table has been opened with the options for reading already.
    parameters = inspect.signature(fitting.fit).parameters.values()
    roles = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY} - {"reading", "memory_limit"}
    names = [*roles, *(field.name for field in fields(Options))]
    given = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    for name in given.keys() & {"penalty_factor", "bounds"}:  # repeated flags give pairs
        given[name] = dict(given[name])
    return given
