"""The publication table and the report's sections."""

import csv
import io

import numpy as np
import pytest
from inference.simulated import survey, with_no_events

import logitkit as lk
from logitkit.report.sections import inference_sections
from logitkit.report.text import render

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
CRUDE, ADJUSTED = "Crude OR (95% CI)", "Adjusted OR (95% CI)"


def cell(model, term, units=1):
    ratio, lower, upper = np.exp(units * model.table().loc[term, ["coef", "lower", "upper"]])
    return f"{ratio:.2f} ({lower:.2f} to {upper:.2f})"


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"cluster": "site"}], ids=str)
def test_crude_and_adjusted_share_their_rows(options):
    rows = survey().assign(x=lambda t: t.x.mask(t.index < 40))
    model, used = lk.fit("y ~ x + g + d", rows, **options), rows.dropna()
    table = model.publication_table(labels={"g": "Group", "g=b": "Treated"}, per={"x": 2})
    table = table.set_index(["Variable", "Level"])
    assert list(table.index) == [
        ("x", "per 2"), ("Group", "a"), ("Group", "Treated"), ("Group", "c"), ("d", "0"), ("d", "1")
    ]  # fmt: skip
    counts = [used.y, *(y for key in "gd" for _, y in used.groupby(key).y)]
    assert list(table["Events/n"]) == [f"{y.sum()}/{len(y)}" for y in counts]
    assert table[CRUDE]["Group", "a"] == table[ADJUSTED]["d", "0"] == "Reference"
    assert table[CRUDE]["Group", "Treated"] == cell(lk.fit("y ~ g", used, **options), "g[T.b]")
    assert table[CRUDE]["x", "per 2"] == cell(lk.fit("y ~ x", used, **options), "x", 2)
    assert table[ADJUSTED]["d", "1"] == cell(model, "d")


def test_curves_interactions_and_separation():
    model = lk.fit("y ~ bs(z, df=4) + x * d + g", with_no_events())
    table = model.publication_table().set_index(["Variable", "Level"])
    assert table[ADJUSTED]["z", ""] == "Curve"
    assert table["Adjusted p"]["z", ""] == f"{model.anova()['p'].iloc[0]:.3f}"
    assert table[CRUDE]["x × d", "per unit"] == ""
    assert table["Events/n"]["g", "c"] == "0/12" and table[ADJUSTED]["g", "c"].endswith("†")
    assert "separation" in model.publication_table("markdown")


def test_a_ratio_near_one_gets_more_digits():
    model = lk.fit("y ~ x", survey().assign(x=lambda t: 100 * t.x))
    assert model.publication_table()[ADJUSTED][0].startswith(f"{np.exp(model.coef['x']):.3f} (")
    assert model.publication_table(digits=1)[ADJUSTED][0] == "1.0 (1.0 to 1.0)"


def test_multinomial_rows_go_by_outcome():
    model = lk.fit("k ~ g", survey(), multinomial=True)
    table = model.publication_table().set_index(["Outcome", "Level"])
    assert table[ADJUSTED]["mid", "b"] == table[CRUDE]["mid", "b"] == cell(model, ("mid", "g[T.b]"))


def test_text_stays_text(tmp_path):
    nasty = {"a": "=1+cmd|x", "b": "<script>&", "c": "[5%_$] \\input{x}\n#"}
    model = lk.fit("y ~ g", survey().assign(g=lambda t: t.g.map(nasty)))
    assert "<script>" not in model.publication_table("html")
    lines = model.publication_table("markdown").splitlines()[:5]
    assert "<script>" not in "".join(lines)
    assert {line.replace("\\|", "").count("|") for line in lines} == {8}
    latex = model.publication_table("latex")
    assert r"5\%\_\$" in latex and r"\input" not in latex and r"$<$script$>$\&" in latex
    text = model.publication_table(path=tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text("utf-8") == text
    assert "'=1+cmd|x" in [row[1] for row in csv.reader(io.StringIO(text))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "word"}, "format must be"),
        ({"path": "table.docx"}, "must end in"),
        ({"labels": {"gg": "Group"}}, "Did you mean 'g'"),
        ({"per": {"g": 10}}, "numeric terms"),
        ({"per": {"x": 0}}, "positive number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit("y ~ x + g", survey()).publication_table(**options)


def test_sections_are_those_that_apply():
    rows = survey()
    sections = inference_sections(lk.fit("y ~ x + g", rows))
    assert len(sections) == 4 and "b - a" in render(sections["Average marginal effects"])
    assert list(inference_sections(lk.fit("k ~ x", rows, multinomial=True))) == [
        "Tests by term",
        "Average marginal effects",
    ]
    assert inference_sections(lk.fit("y ~ 1", rows)) == {}


def test_a_variable_with_several_terms_is_not_read_by_one_ratio():
    heart = lk.example("heart")
    for formula, noted in [("age + I(age ** 2) + sex", True), ("age + sex", False)]:
        notes = lk.fit(f"disease ~ {formula}", heart).publication_table().attrs["notes"]
        assert any("No one ratio describes age:" in note for note in notes) == noted


@pytest.mark.filterwarnings("ignore::logitkit.Notice")
def test_a_report_spends_no_long_time_on_tests_by_term(monkeypatch):
    monkeypatch.setattr("logitkit.model.intervals._MOST_WORK", 1000)
    X = np.random.default_rng(0).normal(size=(90, 7))
    plain, separated = (lk.fit_arrays(X[:, :6], X[:, j] > 0) for j in (6, 0))
    tests = inference_sections(plain)["Tests by term"]
    assert len(tests.rows) == 6 and "Wald" in tests.notes[0]
    tests = inference_sections(separated)["Tests by term"]
    assert not tests.rows and "would take long" in tests.notes[0]
