"""The commands and their flags. Values are checked by the library, which words the errors."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import logitkit
from logitkit.cli import terminal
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
    "python": "  logitkit python model.json --out risk.py",
    "example": "  logitkit example heart --out heart.csv",
}
_DATA = "a CSV, Parquet, Excel, Stata, SPSS or SAS file, a folder or glob, or - for standard input"
_UNSEEN = "for a category not seen in training, give no probability (default) or the mean effect"
_INCOMPLETE = "rows that lack a predictor: drop them (the default), or keep them with an indicator"
_ORDINAL = "proportional odds for ordered classes: numbers, or these from low to high"
_FOLDS = "K held-out folds or, with time:K, on K later stretches of rows that are in order of time"
_POSITIVE = "the outcome's value that is the event, where that is not plain"


class _ClassOrder(argparse.Action):
    """Alone it is True. Classes come one after another, or in one word with commas between."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        classes = values[0].split(",") if len(values) == 1 else values
        setattr(namespace, self.dest, [label.strip() for label in classes] or True)


class _OneOrMore(argparse.Action):
    """Keeps a value as it is, or a list if the flag is repeated."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        if (earlier := getattr(namespace, self.dest)) is not None:
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(namespace, self.dest, value)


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
            _with_bare_value(word, following)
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


def _with_bare_value(word: str, following: str) -> str:
    """A flag whose value is optional must not take the formula for it."""
    values = {"--firth": _FIRTH, "--standardize": _STANDARDIZE}.get(word)
    return f"{word}=true" if values and following.lower() not in values else word


def _parser(name: str, description: str, usage: str | None = None) -> _Parser:
    return _Parser(
        name, usage, description, f"examples:\n{_EXAMPLES[name.split()[-1]]}",
        formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False,
    )  # fmt: skip


def _flags(parser: _Parser, title: str) -> Any:
    """A function that adds a flag under `title`. One without a placeholder is a switch."""
    group = parser.add_argument_group(title)

    def add(name: str, placeholder: Any, help: str, **more: Any) -> None:
        if placeholder is None:
            more.setdefault("action", "store_true")
        elif isinstance(placeholder, list):
            more |= {"choices": placeholder, "type": str.lower}
        else:
            more["metavar"] = placeholder
        group.add_argument(*name.split(), help=help, **more)

    return add


_FIRTH: dict[str, bool | str] = {"true": True, "false": False, "flic": "flic"}
_STANDARDIZE: dict[str, bool | str] = {
    "true": True,
    "all": True,
    "none": False,
    "numeric": "numeric",
}


def _standardize(text: str) -> bool | str:
    if text.lower() not in _STANDARDIZE:
        raise argparse.ArgumentTypeError(f"write numeric, all or none, not {text!r}")
    return _STANDARDIZE[text.lower()]


def _firth(text: str) -> bool | str:
    return _FIRTH.get(text.lower(), text)


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _folds(text: str) -> int | str:
    if text.lower().startswith("time:"):
        return text.lower()
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write a number of folds or time:K, not {text!r}"
        ) from None


def _by_term(text: str) -> tuple[str, float]:
    term, _, value = text.rpartition("=")
    if not term or isinstance(number := _number_or_word(value), str):
        raise argparse.ArgumentTypeError(f"write TERM=NUMBER, not {text!r}")
    return term.strip(), number


def _label(text: str) -> tuple[str, str]:
    name, _, label = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"write NAME=TEXT, not {text!r}")
    return name.strip(), label.strip()


def _bounds(text: str) -> tuple[str, tuple[float | None, ...]]:
    term, _, limits = text.rpartition("=")
    try:
        low, high = (float(limit) if limit.strip() else None for limit in limits.split(":"))
    except ValueError:
        term = ""
    if not term:
        raise argparse.ArgumentTypeError(f"write TERM=LOW:HIGH, such as age=0:, not {text!r}")
    return term.strip(), (low, high)


def _reading(parser: _Parser, cluster: bool = False) -> None:
    add = _flags(parser, "reading the data (needed only where a file is ambiguous or large)")
    add("--encoding", "NAME", "such as cp1250; UTF-8, UTF-16 and cp1252 need no mention")
    add("--separator", "CHAR", "the character between cells, 'tab' or 'space'")
    add("--decimal", "MARK", "'.' or ','")
    add("--date-order", ["dmy", "mdy"], "whether the day or the month comes first")
    add("--sheet", "NAME", "a workbook's sheet, by name or number")
    add("--missing", "MARK", "a further mark for a missing value; repeatable", action="append")
    header = "whether the first row has the names; without them, the columns are x0, x1, ..."
    add("--header", None, header, action=argparse.BooleanOptionalAction)
    add(
        "--case",
        ["keep"],
        "make different levels of labels that differ only in case, width or a final stop",
    )
    add("--memory-limit", "SIZE", "such as 1GB; larger data is streamed (default: half the free)")
    if cluster:
        add("--scheduler", "ADDRESS", "a Dask scheduler whose workers can read the files")


def _decision(add: Any) -> None:
    add("--threshold", "P", "predict the event above this probability", type=float)
    costs = "set the threshold from the costs of a false positive and a false negative"
    add("--costs", ("FP", "FN"), costs, type=float, nargs=2)


def _answers(parser: _Parser) -> None:
    add = _flags(parser, "odds ratios and risks")
    add("--odds-ratios", "VARIABLE", "add its ratios through every term that has it")
    add("--values", "VALUE", "the levels, or the points of a curve, to compare", nargs="+")
    add("--reference", "VALUE", "what they are compared with")
    add("--margins", None, "add adjusted risk differences and risk ratios")
    add("--scale", ["difference", "ratio"], "only one of the two (default with --json: difference)")
    add("--margins-subset", "EXPR", "average them over these rows alone, such as 'age >= 65'")
    by = "subgroups for --odds-ratios (also as age=40,60) and --margins; repeatable"
    add("--by", "COLUMN", by, action="append")
    named = "rename a variable, or a level as sex=male=Men; repeatable"
    add("--label", "NAME=TEXT", named, type=_label, action="append")
    add(
        "--per",
        "TERM=N",
        "a number's ratio for N units; repeatable",
        type=_by_term,
        action="append",
    )
    add("--digits", "N", "decimals of the ratios in --table and --plot", type=int)


def _fit(parser: _Parser) -> None:
    parser.usage = "logitkit fit DATA [FORMULA] [--target COLUMN] [options]"
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("more", metavar="FORMULA", nargs="*", default=[], help='as "y ~ a + b"')
    add = _flags(parser, "outcome and rows")
    add("--target", "COLUMN", "instead of a formula: predict this column from all the others")
    add("--positive", "VALUE", f"{_POSITIVE}; repeatable", action=_OneOrMore)
    add("--multinomial", None, "give each of the outcome's classes its own equation")
    add("--ordinal", "CLASS", _ORDINAL, nargs="*", action=_ClassOrder)
    add("--matched", "COLUMN", "matched sets, for conditional logistic regression")
    add("--trials", "COLUMN", "the number of trials; the outcome then counts successes")
    add("--weights", "COLUMN", "how many times each row occurred")
    add("--sampling-weights", "COLUMN", "survey or inverse-probability weights")
    add("--subset", "EXPR", "the rows to use, such as 'age >= 18'; a survey keeps its design")
    add("--incomplete", "HOW", _INCOMPLETE, choices=["drop", "indicator"])
    add("--offset", "EXPR", "added to the log odds, such as 'log(exposure)'")
    add("--prevalence", "P", "the population's event rate, for case-control data", type=float)
    add = _flags(parser, "output")
    add("--out -o", "MODEL", "save the model as JSON")
    add("--report", "HTML", "write a self-contained page with tables and plots")
    add("--json", None, "print JSON instead of the summary")
    add("--table", "FILE", "write crude and adjusted odds ratios: .docx, .md, .html, .tex or .csv")
    add("--plot", "FILE", "draw a forest plot, or that of --odds-ratios: .pdf, .svg, .png or .tif")
    add = _flags(parser, "inference")
    add("--ci", ["wald", "profile"], "the kind of interval")
    add("--level", "P", "the intervals' confidence (default: 0.95)", type=float, default=0.95)
    add("--cov", ["model", "hc0", "hc1", "hc2", "hc3"], "model-based or robust standard errors")
    add("--cluster", "COLUMN", "groups whose rows are not independent, for clustered errors")
    add("--strata", "COLUMN", "a survey's strata, in which --cluster gives the sampled units")
    add("--fpc", "COLUMN", "the units in each stratum's population, or the share sampled")
    add("--separation", ["shrink", "limit"], "the remedy for separation (default: shrink)")
    add("--firth", "flic", "Firth's method; with flic, refit the intercept", nargs="?", type=_firth)
    add("--anova", None, "add a likelihood-ratio test of each term")
    add("--diagnostics", None, "add variance inflation and the most influential rows")
    add("--contrast", "EXPR", "test a sum of coefficients, as 'a - b'; repeatable", action="append")
    add("--cv", "K", f"add scores on {_FOLDS}; also the folds of --alpha cv", type=_folds)
    add("--seed", "N", "for the folds (default: 0)", type=int)
    _answers(parser)
    add = _flags(parser, "penalty")
    add(
        "--alpha", "A", "the strength (glmnet's lambda), or 'cv' to choose it", type=_number_or_word
    )
    add("--l1-ratio", "R", "from 0, ridge (default), to 1, lasso", type=float)
    add("--alpha-rule", ["best", "1se"], "which strength --alpha cv takes (default: best)")
    scaled = "columns to scale for the penalty: numeric (default; not 0/1), all (as glmnet) or none"
    add("--standardize", "WHICH", scaled, nargs="?", type=_standardize)
    unscaled = {"action": "store_const", "const": False, "dest": "standardize"}
    add("--no-standardize", None, "the same as --standardize none", **unscaled)
    repeated = {"action": "append"}
    add(
        "--penalty-factor",
        "TERM=F",
        "scale a term's penalty; repeatable",
        type=_by_term,
        **repeated,
    )
    add("--bounds", "TERM=LOW:HIGH", "limit a coefficient; repeatable", type=_bounds, **repeated)
    add = _flags(parser, "solver and decision")
    add("--solver", ["auto", "gd"], "gd is the textbook's gradient descent")
    add("--learning-rate", "R", "for gd (default: a safe one)", type=float)
    add("--quadrature", "N", "points for each random effect; 1 is Laplace", type=int)
    add("--max-iter", "N", "the most iterations", type=int)
    _decision(add)
    _reading(parser, cluster=True)


def _model_and_data(parser: _Parser) -> None:
    parser.usage = f"{parser.prog} MODEL DATA [options]"
    parser.add_argument("model", metavar="MODEL", help="a file from `logitkit fit --out`")
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)


def _predict(parser: _Parser) -> None:
    _model_and_data(parser)
    add = _flags(parser, "output")
    add("--out -o", "FILE", ".csv, .tsv, either with .gz, or .parquet (default: standard output)")
    add("--interval", None, "add the probability's confidence limits, lower and upper")
    add("--level", "P", "their confidence (default: 0.95)", type=float)
    add("--reasons", "K", "add the K variables that raised each row's risk most", type=int)
    add("--unseen", ["missing", "average"], _UNSEEN, default="missing")
    add("--raw", None, "do not escape text that a spreadsheet would run as a formula")
    _decision(add)
    _reading(parser)


def _evaluate(parser: _Parser) -> None:
    _model_and_data(parser)
    add = _flags(parser, "output")
    add("--report", "HTML", "write a self-contained page with the scores and their plots")
    add("--json", None, "print JSON instead of text")
    add("--unseen", ["missing", "average"], _UNSEEN)
    add("--by", "COLUMN", "add scores for each group, or for each period of a date")
    add("--compare", "MODEL", "test whether the AUC differs from another model's (DeLong)")
    add = _flags(parser, "refitting (DATA must be the training rows)")
    add("--bootstrap", "B", "correct the scores for optimism, by B resamples", type=int)
    add("--cv", "K", f"score on {_FOLDS}", type=_folds)
    add("--seed", "N", "for the resamples or folds (default: the model's)", type=int)
    add = _flags(parser, "a changed model")
    _decision(add)
    refitted = "refit the intercept alone, or the overall slope too, to these rows"
    add("--recalibrate", ["intercept", "slope"], refitted)
    add("--out -o", "MODEL", "save the model with that threshold or recalibration")
    _reading(parser, cluster=True)


def _explain(parser: _Parser) -> None:
    parser.usage = "logitkit explain DATA --target COLUMN --feature COLUMN... --out HTML [options]"
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    add = _flags(parser, "the lesson")
    add("--target", "COLUMN", "the outcome", required=True)
    add(
        "--feature",
        "COLUMN",
        "one or two numeric columns",
        nargs="+",
        action="extend",
        required=True,
    )
    add("--positive", "VALUE", _POSITIVE)
    add("--out -o", "HTML", "the page to write", required=True)
    _reading(parser)


def _sql(parser: _Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from `logitkit fit --out`")
    add = _flags(parser, "output")
    dialects = "duckdb (default), sqlite, postgres, mysql, bigquery, snowflake or spark"
    add("--dialect", "NAME", dialects, default="duckdb")
    add("--lookup", None, "put many levels in tables; print those, and a query of the table `data`")
    add("--unseen", ["missing", "average"], _UNSEEN, default="missing")


def _python(parser: _Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from `logitkit fit --out`")
    add = _flags(parser, "output")
    add("--out -o", "FILE", "the module to write (default: standard output)")
    add("--unseen", ["missing", "average"], _UNSEEN, default="missing")


def _example(parser: _Parser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="heart (outcome: disease), tumours (diagnosis)"
    )
    _flags(parser, "output")("--out -o", "FILE", "the CSV file to write (default: standard output)")


_COMMANDS = {
    "fit": (_fit, "fit:fit", "Fit a model to a table and print its summary."),
    "predict": (_predict, "predict:predict", "Add a probability and a prediction to each row."),
    "evaluate": (_evaluate, "commands:evaluate", "Judge a model on rows with known outcomes."),
    "explain": (_explain, "commands:explain", "Write the lesson on your own data, as a page."),
    "sql": (_sql, "commands:sql", "Print a model's probability as an SQL expression."),
    "python": (_python, "python:python", "Write a model as a module that needs nothing installed."),
    "example": (_example, "commands:example", "Write one of the example tables."),
    "compile": (lambda _: None, "warm_up:compile_kernels", "Compile ahead, as for a container."),
}
