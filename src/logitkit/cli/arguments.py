"""The commands, and reading a command line."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

import logitkit
from logitkit.cli import flags, terminal, values
from logitkit.errors import did_you_mean

_EXAMPLES = {
    "logitkit": """\
  logitkit example heart --out heart.csv
  logitkit fit heart.csv "disease ~ age + sex" --out model.json
  logitkit predict model.json heart.csv --out scored.csv

Each command has its own --help.""",
    "fit": """\
  logitkit fit heart.csv "disease ~ age + sex + chest_pain" --out model.json
  logitkit fit heart.csv --target disease --report report.html
  logitkit fit heart.csv "disease ~ bs(age, df=4) + sex" --anova --margins
  logitkit fit tumours.csv --target diagnosis --alpha cv --l1-ratio 1""",
    "predict": """\
  logitkit predict model.json heart.csv --out scored.csv
  logitkit predict model.json heart.csv --interval --threshold 0.3""",
    "evaluate": """\
  logitkit evaluate model.json heart.csv --report scores.html
  logitkit evaluate model.json heart.csv --costs 1 4 --out cautious.json
  logitkit evaluate model.json heart.csv --bootstrap 200
  logitkit evaluate model.json later.csv --by site --recalibrate slope --out updated.json""",
    "explain": "  logitkit explain heart.csv --target disease --feature age --out lesson.html",
    "sql": "  logitkit sql model.json --dialect postgres",
    "compile": "  NUMBA_CACHE_DIR=/opt/kernels logitkit compile",
    "python": "  logitkit python model.json --out risk.py",
    "example": "  logitkit example heart --out heart.csv",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: .*?(--[\w-]+)", message):
            hint = did_you_mean(unknown[1], self._option_string_actions)
            message = f"There is no option {unknown[1]}.{hint}"
        stop = "" if message[-1] in ".?" else "."
        terminal.fail(f"{message}{stop} See `{self.prog} --help`.")
        raise SystemExit(2)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments, with `run` naming the command's module and function."""
    if argv and argv[0] in _COMMANDS:
        add_flags, run, purpose = _COMMANDS[argv[0]]
        parser = _parser(f"logitkit {argv[0]}", purpose)
        add_flags(parser)
        words = [
            values.with_bare_value(word, following)
            for word, following in zip(argv[1:], [*argv[2:], ""], strict=False)
        ]
        return parser.parse_intermixed_args(words, argparse.Namespace(run=run))
    listed = "\n".join(f"  {name:<10}{purpose}" for name, (_, _, purpose) in _COMMANDS.items())
    about = f"Logistic regression, from the table as it arrived.\n\ncommands:\n{listed}"
    parser = _parser("logitkit", about, usage="logitkit COMMAND [options]")
    parser.add_argument("--version", action="version", version=f"logitkit {logitkit.__version__}")
    if argv and not argv[0].startswith("-"):
        parser.error(f"There is no command {argv[0]!r}.{did_you_mean(argv[0], _COMMANDS)}")
    parser.parse_args(argv)
    parser.print_help()
    raise SystemExit(2)


def _parser(name: str, description: str, usage: str | None = None) -> _Parser:
    return _Parser(
        name, usage, description, f"examples:\n{_EXAMPLES[name.split()[-1]]}",
        formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False,
    )  # fmt: skip


_COMMANDS = {
    "fit": (flags.fit, "fit:fit", "Fit a model to a table and print its summary."),
    "predict": (
        flags.predict,
        "predict:predict",
        "Add a probability and a prediction to each row.",
    ),
    "evaluate": (flags.evaluate, "commands:evaluate", "Judge a model on rows with known outcomes."),
    "explain": (flags.explain, "commands:explain", "Write the lesson on your own data, as a page."),
    "sql": (flags.sql, "commands:sql", "Print a model's probability as an SQL expression."),
    "python": (
        flags.python,
        "commands:python",
        "Write a model as a module that needs nothing installed.",
    ),
    "example": (flags.example, "commands:example", "Write one of the example tables."),
    "compile": (lambda _: None, "warm_up:compile_kernels", "Compile ahead, as for a container."),
}
