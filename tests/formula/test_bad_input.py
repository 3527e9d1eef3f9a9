"""Bad formulas and damaged encodings give logitkit's own errors, and never run code."""

import json
import random
import re

import msgspec
import numpy as np
import pytest
from export.parts import as_json, encoding_from, outcome_from
from formula.support import FORMULAS, ROWS, frame_of, matrix, prepared

from logitkit.errors import FormulaError, LogitkitError
from logitkit.export.sql import to_sql
from logitkit.families.family import Link
from logitkit.formula.scorer import predictor_scorer

TRIALS = 1500
WORDS = [
    "x",
    "z",
    "g",
    "k",
    "y",
    "flag",
    "many",
    ".",
    "0",
    "1",
    "2",
    "-1",
    "1e99",
    "1e999",
    "0.5",
    "+",
    "-",
    "*",
    "/",
    ":",
    "**",
    "^",
    "~",
    "|",
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    ",",
    "`",
    "'",
    '"',
    "\\",
    "=",
    "==",
    ">",
    "%in%",
    "%",
    "'a'",
    "None",
    "True",
    "log(",
    "I(",
    "C(",
    "bs(",
    "cr(",
    "poly(",
    "scale(",
    "Q(",
    "where(",
    "df=3",
    "df=0",
    "knots=[2]",
    "knots=[]",
    "degree=0",
    "levels=[]",
    "levels=['a']",
    "Treatment(",
    "lower_bound=3",
    "raw=True",
    "lambda",
    "not",
    "in",
    "\x00",
    "�",
    "\n",
]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x \*\* 2\)"),
        ("y ~ I(x^2)", r"\*\*"),
        ("y ~ mny", "Did you mean 'many'"),
        ("y ~ . - mny", "Did you mean 'many'"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ my col", "`my col`"),
        ("y ~ factor(k)", r"C\(x\)"),
        ("y ~ x + 1 | g", "brackets of its own"),
        ("y ~ y + x", "cannot also be a predictor"),
        ("y ~ log(g)", "holds categories"),
        ("y ~ C(g, contr.sum)", "Treatment"),
        ("y ~ cut(x, [0], right='False')", "right is True or False"),
        ("y ~ 2:x", "number 2"),
        ("y ~ poly(k, 4)", "more different values"),
        ("y ~ scale(x * 0)", "spread is zero"),
        ("y ~ 0", "neither"),
        ("x + z", "such as"),
        ("y + x ~ z", "One outcome"),
        ("y ~ log(x", "not closed"),
    ],
)
def test_the_message_names_the_cause(formula, message):
    with pytest.raises(LogitkitError, match=message):
        prepared(formula)


@pytest.mark.parametrize(
    "code",
    ["open({!r}, 'w')", "I(x.to_csv({!r}))", "np.save({!r}, x)", "bs(x, df=open({!r}, 'w'))",
     "I((lambda: open({!r}, 'w'))())", "C(g, Treatment(open({!r}, 'w')))",
     "I(f'{{open({!r}, \"w\")}}')"],
)  # fmt: skip
def test_code_is_refused_and_not_run(code, tmp_path):
    code = code.format(str(tmp_path / "made"))
    for formula, offset in ((f"y ~ {code}", None), (f"{code} ~ x", None), ("y ~ x", code)):
        with pytest.raises(FormulaError):
            prepared(formula, offset=offset)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "right",
    ["x" + " " * 10**6, "x+" * 10**5 + "x - z", "(" * 999 + "x" + ")" * 999, f"I({'-' * 5000}x)",
     f"I({'x+' * 4000}x)", "*".join(f"I(x + {i})" for i in range(40)), ".**8", "(x + z)**999999999",
     ".*.*.*.*.*.", "poly(x, 10**9)", "bs(x, df=1000000000)",
     "bs(x, df=99):bs(z, df=99):bs(w, df=99)",
     "I(" + "0 < (" * 30 + "x" + ") < 1" * 30 + ")"],
    ids=lambda right: right[:20],
)  # fmt: skip
def test_limits(right):
    with pytest.raises(FormulaError):
        prepared(f"y ~ {right}")


@pytest.mark.filterwarnings("error")
def test_mutated_formulas_work_or_raise_our_errors():
    rng, rows, worked = random.Random(0), ROWS.head(60), 0
    for _ in range(TRIALS):
        words = re.findall(r"[\w.]+|\*\*|\S", f"y ~ {rng.choice(FORMULAS)}")
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(words))
            alike = [word for word in WORDS if word[0].isalnum() == words[at][0].isalnum()]
            words[at : at + rng.choice([0, 1, 1, 1])] = [rng.choice(alike)]
        text = " ".join(words)
        try:
            result = prepared(text, rows)
        except LogitkitError:
            continue
        worked += 1
        assert np.isfinite(matrix(result)).all(), text
        assert encoding_from(as_json(result.encoding)).names == result.encoding.names, text
    assert worked > TRIALS / 50


def damaged(record, rng):
    record = json.loads(json.dumps(record))
    parent = record
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list) and rng.random() < 0.85):
            break
        parent = parent[key]
    junk = [
        None,
        True,
        -1,
        0,
        1,
        10**400,
        1e308,
        np.nan,
        "",
        "g",
        "x",
        "eval",
        "label",
        [],
        {},
        [[]],
    ]
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(junk)
    return record


@pytest.mark.filterwarnings("ignore::logitkit.Notice")
def test_a_damaged_record_is_refused_or_still_scores():
    rng, rows, refused = random.Random(0), ROWS.head(5), 0
    results = [
        prepared(f"I(h == 'u') ~ {right}", offset="log(w)")
        for right in FORMULAS
        if "h" not in right
    ]
    for _ in range(TRIALS):
        result = rng.choice(results)
        try:
            if rng.random() < 0.1:
                outcome_from(damaged(as_json(result.outcome), rng)).describe()
            encoding = encoding_from(damaged(as_json(result.encoding), rng))
        except (LogitkitError, msgspec.ValidationError):
            refused += 1
            continue
        coef, centre = np.ones(encoding.width), np.zeros(encoding.n_dense)
        with np.errstate(all="ignore"):
            predictor_scorer(encoding, [coef], centre)(rows.iloc[0].to_dict())
            assert to_sql(encoding, Link("logistic", coef), centre, "duckdb")
            assert len(encoding.block(frame_of(rows, encoding), "average")[0]) == 5
    assert refused > TRIALS / 2
