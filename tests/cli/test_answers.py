"""The flags for odds ratios by subgroup, risks, the publication table and the plots."""

import json

import docx
import pytest
from pytest import approx

import logitkit as lk

FORMULA = "disease ~ age * sex + cholesterol"
FIT = f"fit heart.csv '{FORMULA}'"


def test_odds_ratios_by_subgroup(run):
    model = lk.fit(FORMULA, "heart.csv")
    expected = model.odds_ratios("age", by="sex", per=10)
    flags = "--odds-ratios age --by sex --per age=10"
    found = json.loads(run(f"{FIT} {flags} --json").out)["odds_ratios"]
    assert [row["or_upper"] for row in found["rows"]] == approx(list(expected["or_upper"]))
    assert found["rows"][1]["at"] == {"sex": "male", "age": "per 10"}
    assert found["interaction"]["p"] == approx(expected.attrs["interaction"].p)
    text = " ".join(run(f"{FIT} {flags} --label sex=male=men").out.split())
    assert f"sex = men per 10 {expected['odds_ratio'].iloc[1]:.2f}" in text
    assert f"p = {expected.attrs['interaction'].p:.3f}" in text
    found = json.loads(run(f"{FIT} --odds-ratios sex --by age=40,60 --reference male --json").out)
    expected = model.odds_ratios("sex", by={"age": [40, 60]}, reference="male")
    assert [row["coef"] for row in found["odds_ratios"]["rows"]] == approx(list(expected["coef"]))


def test_risks_by_a_column_outside_the_model(run):
    model, flags = lk.fit(FORMULA, "heart.csv"), "--margins --by chest_pain --margins-subset age>50"
    asked = {"by": "chest_pain", "subset": "age > 50"}
    ratios = model.margins("heart.csv", scale="ratio", **asked)
    found = json.loads(run(f"{FIT} {flags} --scale ratio --json").out)["margins"]
    assert [row["estimate"] for row in found] == approx(list(ratios["estimate"]))
    difference = model.margins("heart.csv", **asked)["estimate"][1]
    line = next(line for line in run(f"{FIT} {flags}").out.splitlines() if "male - female" in line)
    assert f"{difference:.3f}" in line and f"{ratios['estimate'][1]:.2f}" in line


def test_files_for_a_journal(run, folder):
    run(f"{FIT} --table t.docx --plot forest.pdf --label 'age=Age, years' --per age=10 --digits 1")
    first = docx.Document("t.docx").tables[0].rows[1].cells
    assert [cell.text for cell in first[:4]] == [
        "Age, years",
        "per 10",
        "139/303",
        "1.7 (1.3 to 2.2)",
    ]
    assert (folder / "forest.pdf").read_bytes().startswith(b"%PDF")
    run(f"{FIT} --odds-ratios age --reference 50 --by sex --plot curve.svg")
    assert "Against age = 50" in (folder / "curve.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by sex", "--by has no effect without --odds-ratios or --margins"),
        ("--margins --per age=10 --json", "With --json, --per has no effect"),
        ("--odds-ratios age --label age=Age --json", "With --json, --label has no effect"),
        ("--plot forest.bmp", "must end in .png"),
        ("--odds-ratios age --by cholesterol", "age * cholesterol"),
        ("--table t.md --label agee=Age", "Did you mean 'age'"),
    ],
)
def test_refusals_write_nothing(run, folder, flags, message):
    assert message in run(f"{FIT} {flags} --out new.json", status=1).err
    assert sorted(path.name for path in folder.iterdir()) == ["heart.csv", "model.json"]


def test_an_ordinal_model_with_robust_errors_has_the_diagnostics_that_hold_for_it(run):
    line = "fit heart.csv 'vessels ~ age + sex' --ordinal --diagnostics --json"
    assert {"vif", "proportional_odds"} <= json.loads(run(line).out).keys()
    assert {"vif", "proportional_odds"} & json.loads(run(f"{line} --cov hc0").out).keys() == {"vif"}


def test_the_lesson_takes_several_events(run, folder):
    events = "--positive fixed --positive reversible"
    run(f"explain heart.csv --target thal --feature age {events} --out lesson.html")
    model = lk.fit("thal ~ age", "heart.csv", positive=["fixed", "reversible"])
    assert f"{model.coef['age']:.4g}" in (folder / "lesson.html").read_text("utf-8")


def test_the_report_has_what_the_terminal_shows(run, folder):
    run(f"{FIT} --odds-ratios sex --by age=41,63 --report page.html")
    assert "age = 63" in (folder / "page.html").read_text("utf-8")
