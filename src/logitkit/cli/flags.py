"""Each command's flags. Values are checked by the library, which words the errors."""

import argparse
from typing import Any

from logitkit.cli import values

_DATA = "a CSV, Parquet, Excel, Stata, SPSS or SAS file, a folder or glob, or - for standard input"
_MODEL = "a file from `logitkit fit --out`"
_UNSEEN = "for a category not seen in training, give no probability (default) or the mean effect"
_INCOMPLETE = "rows that lack a predictor: drop them (the default), or keep them with an indicator"
_ORDINAL = "proportional odds for ordered classes: numbers, or these from low to high"
_FOLDS = "K held-out folds or, with time:K, on K later stretches of rows that are in order of time"
_POSITIVE = "the outcome's value that is the event, where that is not plain; repeatable"


def _group(parser: argparse.ArgumentParser, title: str) -> Any:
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


def _reading(parser: argparse.ArgumentParser, cluster: bool = False) -> None:
    add = _group(parser, "reading the data (needed only where a file is ambiguous or large)")
    add("--encoding", "NAME", "such as cp1250; UTF-8, UTF-16 and cp1252 need no mention")
    add("--separator", "CHAR", "the character between cells, 'tab' or 'space'")
    add("--decimal", "MARK", "'.' or ','")
    add("--date-order", ["dmy", "mdy"], "whether the day or the month comes first")
    add("--sheet", "NAME", "a workbook's sheet, by name or number")
    add("--missing", "MARK", "a further mark for a missing value; repeatable", action="append")
    header = "whether the first row has the names; without them, the columns are x0, x1, ..."
    add("--header", None, header, action=argparse.BooleanOptionalAction)
    distinct = "make different levels of labels that differ only in case, width or a final stop"
    add("--case", ["keep"], distinct)
    add("--memory-limit", "SIZE", "such as 1GB; larger data is streamed (default: half the free)")
    if cluster:
        add("--scheduler", "ADDRESS", "a Dask scheduler whose workers can read the files")


def _decision(add: Any) -> None:
    add("--threshold", "P", "predict the event above this probability", type=float)
    costs = "set the threshold from the costs of a false positive and a false negative"
    add("--costs", ("FP", "FN"), costs, type=float, nargs=2)


def _answers(parser: argparse.ArgumentParser) -> None:
    add = _group(parser, "odds ratios and risks")
    add("--odds-ratios", "VARIABLE", "add its ratios through every term that has it")
    add("--values", "VALUE", "the levels, or the points of a curve, to compare", nargs="+")
    add("--reference", "VALUE", "what they are compared with")
    add("--margins", None, "add adjusted risk differences and risk ratios")
    add("--scale", ["difference", "ratio"], "only one of the two (default with --json: difference)")
    add("--margins-subset", "EXPR", "average them over these rows alone, such as 'age >= 65'")
    by = "subgroups for --odds-ratios (also as age=40,60) and --margins; repeatable"
    add("--by", "COLUMN", by, action="append")
    named = "rename a variable, or a level as sex=male=Men; repeatable"
    add("--label", "NAME=TEXT", named, type=values.label, action="append")
    step = "a number's ratio for N units; repeatable"
    add("--per", "TERM=N", step, type=values.by_term, action="append")
    add("--digits", "N", "decimals of the ratios in --table and --plot", type=int)


def fit(parser: argparse.ArgumentParser) -> None:
    parser.usage = "logitkit fit DATA [FORMULA] [--target COLUMN] [options]"
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("more", metavar="FORMULA", nargs="*", default=[], help='as "y ~ a + b"')
    add = _group(parser, "outcome and rows")
    add("--target", "COLUMN", "instead of a formula: predict this column from all the others")
    add("--positive", "VALUE", _POSITIVE, action=values.OneOrMore)
    add("--multinomial", None, "give each of the outcome's classes its own equation")
    add("--ordinal", "CLASS", _ORDINAL, nargs="*", action=values.ClassOrder)
    add("--matched", "COLUMN", "matched sets, for conditional logistic regression")
    add("--trials", "COLUMN", "the number of trials; the outcome then counts successes")
    add("--weights", "COLUMN", "how many times each row occurred")
    add("--sampling-weights", "COLUMN", "survey or inverse-probability weights")
    add("--subset", "EXPR", "the rows to use, such as 'age >= 18'; a survey keeps its design")
    add("--incomplete", "HOW", _INCOMPLETE, choices=["drop", "indicator"])
    add("--offset", "EXPR", "added to the log odds, such as 'log(exposure)'")
    add("--prevalence", "P", "the population's event rate, for case-control data", type=float)
    add = _group(parser, "output")
    add("--out -o", "MODEL", "save the model as JSON")
    add("--report", "HTML", "write a self-contained page with tables and plots")
    add("--json", None, "print JSON instead of the summary")
    add("--table", "FILE", "write crude and adjusted odds ratios: .docx, .md, .html, .tex or .csv")
    add("--plot", "FILE", "draw a forest plot, or that of --odds-ratios: .pdf, .svg, .png or .tif")
    add = _group(parser, "inference")
    add("--ci", ["wald", "profile"], "the kind of interval")
    add("--level", "P", "the intervals' confidence (default: 0.95)", type=float, default=0.95)
    add("--cov", ["model", "hc0", "hc1", "hc2", "hc3"], "model-based or robust standard errors")
    add("--cluster", "COLUMN", "groups whose rows are not independent, for clustered errors")
    add("--strata", "COLUMN", "a survey's strata, in which --cluster gives the sampled units")
    add("--fpc", "COLUMN", "the units in each stratum's population, or the share sampled")
    add("--separation", ["shrink", "limit"], "the remedy for separation (default: shrink)")
    firth = "Firth's method; with flic, refit the intercept"
    add("--firth", "flic", firth, nargs="?", type=values.firth)
    add("--anova", None, "add a test of each term")
    add("--diagnostics", None, "add variance inflation, and influential rows or Brant's test")
    add("--contrast", "EXPR", "test a sum of coefficients, as 'a - b'; repeatable", action="append")
    add("--cv", "K", f"add scores on {_FOLDS}; also the folds of --alpha cv", type=values.folds)
    add("--seed", "N", "for the folds (default: 0)", type=int)
    _answers(parser)
    add = _group(parser, "penalty")
    strength = "the strength (glmnet's lambda), or 'cv' to choose it"
    add("--alpha", "A", strength, type=values.number_or_word)
    add("--l1-ratio", "R", "from 0, ridge (default), to 1, lasso", type=float)
    add("--alpha-rule", ["best", "1se"], "which strength --alpha cv takes (default: best)")
    scaled = "columns to scale for the penalty: numeric (default; not 0/1), all (as glmnet) or none"
    add("--standardize", "WHICH", scaled, nargs="?", type=values.standardize)
    unscaled = {"action": "store_const", "const": False, "dest": "standardize"}
    add("--no-standardize", None, "the same as --standardize none", **unscaled)
    factor = "scale a term's penalty; repeatable"
    add("--penalty-factor", "TERM=F", factor, type=values.by_term, action="append")
    limits = "limit a coefficient; repeatable"
    add("--bounds", "TERM=LOW:HIGH", limits, type=values.bounds, action="append")

    add = _group(parser, "solver and decision")
    add("--solver", ["auto", "gd"], "gd is the textbook's gradient descent")
    add("--learning-rate", "R", "for gd (default: a safe one)", type=float)
    add("--quadrature", "N", "points for each random effect; 1 is Laplace", type=int)
    add("--max-iter", "N", "the most iterations", type=int)
    _decision(add)
    _reading(parser, cluster=True)


def _model_and_data(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"{parser.prog} MODEL DATA [options]"
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)


def predict(parser: argparse.ArgumentParser) -> None:
    _model_and_data(parser)
    add = _group(parser, "output")
    add("--out -o", "FILE", ".csv, .tsv, either with .gz, or .parquet (default: standard output)")
    add("--interval", None, "add the probability's confidence limits, lower and upper")
    add("--level", "P", "their confidence (default: 0.95)", type=float)
    add("--reasons", "K", "add the K variables that raised each row's risk most", type=int)
    add("--unseen", ["missing", "average"], _UNSEEN, default="missing")
    add("--raw", None, "do not escape text that a spreadsheet would run as a formula")
    _decision(add)
    _reading(parser)


def evaluate(parser: argparse.ArgumentParser) -> None:
    _model_and_data(parser)
    add = _group(parser, "output")
    add("--report", "HTML", "write a self-contained page with the scores and their plots")
    add("--json", None, "print JSON instead of text")
    add("--unseen", ["missing", "average"], _UNSEEN)
    add("--by", "COLUMN", "add scores for each group, or for each period of a date")
    add("--compare", "MODEL", "test whether the AUC differs from another model's (DeLong)")
    add = _group(parser, "refitting (DATA must be the training rows)")
    add("--bootstrap", "B", "correct the scores for optimism, by B resamples", type=int)
    add("--cv", "K", f"score on {_FOLDS}", type=values.folds)
    add("--seed", "N", "for the resamples or folds (default: the model's)", type=int)
    add = _group(parser, "a changed model")
    _decision(add)
    refitted = "refit the intercept alone, or the overall slope too, to these rows"
    add("--recalibrate", ["intercept", "slope"], refitted)
    add("--out -o", "MODEL", "save the model with that threshold or recalibration")
    _reading(parser, cluster=True)


def explain(parser: argparse.ArgumentParser) -> None:
    parser.usage = "logitkit explain DATA --target COLUMN --feature COLUMN... --out HTML [options]"
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    add = _group(parser, "the lesson")
    add("--target", "COLUMN", "the outcome", required=True)
    features = "one or two columns: numbers, dates, or of two values"
    add("--feature", "COLUMN", features, nargs="+", action="extend", required=True)
    add("--positive", "VALUE", _POSITIVE, action=values.OneOrMore)
    add("--out -o", "HTML", "the page to write", required=True)
    _reading(parser)


def sql(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    add = _group(parser, "output")
    dialects = "duckdb (default), sqlite, postgres, mysql, bigquery, snowflake or spark"
    add("--dialect", "NAME", dialects, default="duckdb")
    add("--lookup", None, "put many levels in tables; print those, and a query of the table `data`")
    add("--unseen", ["missing", "average"], _UNSEEN, default="missing")


def python(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    add = _group(parser, "output")
    add("--out -o", "FILE", "the module to write (default: standard output)")
    add("--unseen", ["missing", "average"], _UNSEEN, default="missing")


def example(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="heart (outcome: disease), tumours (diagnosis)"
    )
    _group(parser, "output")("--out -o", "FILE", "the CSV file to write (default: standard output)")
