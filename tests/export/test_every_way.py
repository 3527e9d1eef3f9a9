"""A table, a dict, the written Python and SQL give one answer, from a model that was saved."""

import ast
import datetime as dt
import io
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export.test_sql import awkward_rows, hostile_rows
from formula.support import FORMULAS, ROWS
from formula.test_every_row import EVERYTHING, LATER
from formula.test_every_row import ROWS as APPLICANTS
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.export.python_writer import TEMPLATES
from logitkit.formula import pairs
from logitkit.formula.operations import OPERATIONS

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

KEEP = {"incomplete": "indicator"}
GAPPY = {
    "everything": (EVERYTHING, KEEP),
    "comparisons": ("y ~ I(g == 'a') + I(k == 2):z + C(x > 4) + C(log(x) > 1):h + I(x / w)", KEEP),
    "pooled": ("y ~ C(job, min_count=30) * h + C(k, min_count=30) + rcs(whole, 4)", {}),
    "pairs": ("y ~ job + C(k):job:g + z:job:C(k):g", KEEP | {"alpha": 0.01}),
    "complete pairs": ("y ~ C(k):job:g", {"alpha": 0.01}),
    "dependent": ("y ~ job * C(k) + whole + I(whole + (h == 'u') * (w > 3))", {}),
    "multinomial": ("w ~ log(x) * g + cut(z, [0])", KEEP | {"multinomial": True}),
    "ordinal": ("w ~ ns(x, 2) + g", KEEP | {"ordinal": True, "offset": "whole / 2"}),
    "two classes": ("y ~ x + g", {"multinomial": True}),
}


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    models, path = {}, tmp_path_factory.mktemp("models") / "model.json"
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.Notice)
        for name, (formula, options) in GAPPY.items():
            patch.setattr(pairs, "MOST_CROSSED", 20 if "pairs" in name else 10_000)
            lk.fit(formula, APPLICANTS.head(150 if "pairs" in name else 600), **options).save(path)
            models[name] = lk.load(path)
    assert any(factor.parts for factor in models["pairs"].encoding.factors)
    return models


def later():
    rows = LATER.copy()
    rows.loc[5, "x"], rows.loc[6, "x"], rows.loc[12, "z"], rows.loc[13, "w"] = -1, np.inf, 40, 9
    rows.loc[19, "g"], rows.loc[20, "g"], rows.loc[26, "h"] = "N/A", " a ", ""
    return rows


def module_of(model, **options):
    names = {}
    exec(compile(model.to_python(**options), "written", "exec"), names)
    return names


def assert_alike(model, rows, unseen="missing"):
    """Return the table's probabilities, which the dict and the module must have too."""
    expected, records = model.probability(rows, unseen=unseen), rows.to_dict("records")
    by_dict = np.concatenate([model.probability(row, unseen=unseen) for row in records])
    assert_allclose(by_dict, expected, 1e-10, 1e-300)
    module = module_of(model, unseen=unseen)
    found = [module["probability"](row) for row in records]
    if model.outcome.by_class:
        found = [[p[label] for label in model.classes] for p in found]
    assert_allclose(found, expected, 1e-10, 1e-300)
    assert list(map(module["predict"], records)) == model.predict(rows, unseen=unseen).tolist()
    return expected


@pytest.mark.parametrize("unseen", ["missing", "average"])
@pytest.mark.parametrize("name", GAPPY)
def test_gaps_and_new_levels(gappy, name, unseen):
    assert np.isfinite(assert_alike(gappy[name], later(), unseen)).mean() > 0.25


@pytest.mark.parametrize("name", GAPPY)
def test_gaps_and_new_levels_in_sql(database, gappy, name):
    rows = later().replace(np.inf, np.nan) if database.dialect == "mysql" else later()
    for unseen, lookup in ("missing", False), ("average", True):
        sql = gappy[name].to_sql(database.dialect, unseen=unseen, lookup=lookup)
        expected = gappy[name].probability(rows, unseen=unseen)
        assert_allclose(database.run(sql, rows), expected, 1e-10, 1e-300)


def test_marks_are_gaps_everywhere(database):
    rows = APPLICANTS.fillna({"x": -999, "g": "unknown"})
    reading = lk.Reading(missing=["-999", "unknown"])
    model = lk.fit("y ~ x + g + cut(x, [4])", rows, reading=reading, **KEEP)
    expected = assert_alike(model, rows.head(30))
    assert_allclose(expected, model.probability(APPLICANTS.head(30)), 1e-10, equal_nan=False)
    assert_allclose(database.run(model.to_sql(database.dialect), rows.head(30)), expected, 1e-10)


def test_a_dict_gets_the_notices_of_a_table(gappy):
    def notices(data):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            gappy["everything"].probability(data)
        return [str(notice.message) for notice in caught]

    rows = later().head(16)
    found = list(map(notices, rows.to_dict("records")))
    assert found == [notices(rows[k : k + 1]) for k in range(len(rows))]
    assert len({text[:12] for each in found for text in each}) >= 4


@pytest.mark.parametrize("right", [*FORMULAS, "C(log1p(k)) + C(exp(flag))"])
def test_every_kind_of_term(right):
    model = lk.fit(f"y ~ {right}", ROWS, offset="log(w)", alpha=0.001)
    assert np.isfinite(assert_alike(model, awkward_rows().head(20), "average")[18:]).all()


def test_every_operation_has_its_python():
    assert TEMPLATES.keys() == OPERATIONS.keys()


def test_names_and_labels_stay_text():
    rows = hostile_rows()
    odd = ['"""', "a\nimport os", "{0}", "\u202e# coding: latin-1"]
    rows[odd[1]], rows[odd[0]] = odd * 4, np.arange(16.0)
    rows["y"] = ["'); raise SystemExit #", '"""\n'] * 8
    model = lk.fit("y ~ .", rows, positive='"""', alpha=0.1)
    assert np.isfinite(assert_alike(model, rows)).all()
    source = model.to_python()
    assert all(line.isprintable() for line in source.split("\n"))
    imports = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import))
    assert {alias.name for node in imports for alias in node.names} <= {"math", "re", "unicodedata"}


def test_cells_in_their_usual_forms():
    rows = pd.DataFrame(
        {
            "y": [0, 1, 1, 0] * 4,
            "day": pd.date_range("2020-01-01", periods=16),
            "smoker": ["Yes", "no"] * 8,
            "town": ["Zürich", "Oslo", "AA", "Aa"] * 4,
            "code": pd.Categorical(["1", "2", "007", "1"] * 4),
            "flag": [True, False, False, False] * 4,
            "x": np.arange(16) / 10,
        }
    )
    model = lk.fit("y ~ day + smoker + town + code + flag + x", rows, alpha=0.01)
    usual, probability = rows.iloc[0].to_dict() | {"x": 1.1}, module_of(model)["probability"]
    forms = {
        "day": ["2020-01-01", dt.date(2020, 1, 1), "2020-01-01T01:00:00+01:00"],
        "smoker": ["YES", " yes."],
        "town": ["Zu\u0308rich", "ZÜRICH", "Ｚürich"],
        "code": [1, 1.0, "1.0"],
        "flag": [1, "true", "yes", np.True_],
        "x": ["1.1", " 1.1e0", np.float32(1.1)],
    }
    expected = model.probability(usual)[0]
    for row in (usual | {name: cell} for name, cells in forms.items() for cell in cells):
        assert probability(row) == pytest.approx(expected, rel=1e-10), row
        assert model.probability(row)[0] == pytest.approx(expected, rel=1e-10), row
    for change in {"town": "aa"}, {"x": "1_1"}, {"x": "inf"}, {"flag": 2}, {"day": "soon"}:
        assert np.isnan(probability(usual | change))
    with pytest.raises(KeyError, match="day"):
        probability({})


def test_a_model_of_arrays_and_those_that_have_no_module():
    model = lk.fit_arrays(ROWS[["x", "z"]], ROWS.y)
    assert_alike(model, ROWS[["x", "z"]].head(3))
    with pytest.raises(lk.OptionError, match="not available for matched"):
        lk.fit("y ~ x", ROWS, matched="many").to_python()
    mixed = lk.load(Path(__file__).with_name("samples") / "format2" / "mixed.json")
    for use in mixed.to_python, mixed.scorecard, mixed.to_sql, lambda: mixed.contributions(ROWS):
        with pytest.raises(lk.OptionError, match="mixed model"):
            use()


def python(code, *flags):
    return subprocess.run(
        [sys.executable, *flags, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_the_module_runs_with_nothing_installed(gappy):
    text = io.StringIO()
    later().head(12).to_csv(text, index=False)
    script = (
        f"{gappy['everything'].to_python()}\nimport csv\n"
        f"for row in csv.DictReader({text.getvalue().splitlines()!r}): print(probability(row))"
    )
    found = list(map(float, python(script, "-I", "-S").split()))
    assert_allclose(found, gappy["everything"].probability(later().head(12)), 1e-10)
