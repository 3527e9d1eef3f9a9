"""Each command gives what the library gives."""

import io
import json
import math
import re
import sqlite3
from dataclasses import fields
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit.fitting.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

HEART = lk.example("heart")
FORMULA = "disease ~ age + sex + st_depression"
FIT = f"fit heart.csv '{FORMULA}'"


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def scored(ran):
    return pd.read_csv(io.StringIO(ran.out))


def test_the_known_slope_from_a_table_of_counts(run):
    Path("t.csv").write_text("x;got ill;n\n1;yes;6\n1;no;2\n0;yes;2\n0;no;6\n")
    found = strict(run("fit t.csv --target 'got ill' --weights n --json").out)
    assert found["coefficients"]["x"]["coef"] == pytest.approx(math.log(9))
    assert found["coefficients"]["x"]["se"] == pytest.approx(math.sqrt(4 / 3))
    assert (found["stats"]["nobs"], found["event"]) == (16, "got ill = yes")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--positive no --offset 'log(cholesterol)'",
            {"positive": "no", "offset": "log(cholesterol)"},
        ),
        ("--cov HC3", {"cov": "hc3"}),
        ("--cluster chest_pain", {"cluster": "chest_pain"}),
        ("--sampling-weights cholesterol", {"sampling_weights": "cholesterol"}),
        ("--firth", {"firth": True}),
        ("--firth flic", {"firth": "flic"}),
        ("--prevalence 0.1", {"prevalence": 0.1}),
        (
            "--alpha 0.1 --l1-ratio 0.5 --no-standardize",
            {"alpha": 0.1, "l1_ratio": 0.5, "standardize": False},
        ),
        (
            "--alpha cv --cv 3 --seed 4 --alpha-rule 1se",
            {"alpha": "cv", "cv": 3, "seed": 4, "alpha_rule": "1se"},
        ),
        (
            "--alpha 1 --penalty-factor age=0 --bounds st_depression=:0.01",
            {"alpha": 1, "penalty_factor": {"age": 0}, "bounds": {"st_depression": (None, 0.01)}},
        ),
        (
            "--solver gd --learning-rate 0.5 --max-iter 3",
            {"solver": "gd", "learning_rate": 0.5, "max_iter": 3},
        ),
        ("--memory-limit 1kB --missing 63 --costs 1 3", {"reading": lk.Reading(missing="63")}),
    ],
)
def test_flags_are_the_librarys_options(run, flags, options):
    found = strict(run(f"{FIT} {flags} --json").out)["coefficients"]
    expected = lk.fit(FORMULA, "heart.csv", **options).table()
    table = pd.DataFrame.from_dict(found, "index").astype(float)
    pd.testing.assert_frame_equal(table, expected, rtol=1e-6, check_index_type=False)


def test_every_option_has_a_flag(run):
    flags = set(re.findall(r"--([\w-]+)", run("fit --help").out))
    names = {field.name for record in (Options, lk.Reading) for field in fields(record)}
    assert {
        name.replace("_", "-") for name in names - {"intercept", "sampling", "clustered"}
    } <= flags


def test_arguments_in_any_order_and_files_that_the_shell_listed(run):
    HEART[:100].to_csv("a.csv", index=False)
    HEART[100:].to_csv("b.csv", index=False)
    expected = run(f"{FIT} --firth").out
    assert run(f"fit --firth '{FORMULA}' heart.csv").out == expected
    assert run(f"fit a.csv b.csv --firth '{FORMULA}'").out == expected


def test_json_is_strict_where_figures_are_not_finite(run):
    formula = "disease ~ age + I(cholesterol > 500) + I(2 * age)"
    ran = run(f"fit heart.csv '{formula}' --separation limit --json")
    found = strict(ran.out)
    assert found["coefficients"]["I(2 * age)"]["coef"] is None
    (term,) = found["separation"]["terms"]
    assert found["coefficients"][term]["coef"] == "-inf"
    assert "Separation" in ran.err


def test_inference_in_json_and_text(run):
    flags = (
        "--ci profile --level 0.9 --anova --margins --diagnostics --contrast 'age - st_depression'"
    )
    found, model = strict(run(f"{FIT} {flags} --cv 3 --json").out), lk.fit(FORMULA, HEART, cv=3)
    upper = model.table("profile", 0.9).loc["age", "or_upper"]
    assert found["coefficients"]["age"]["or_upper"] == pytest.approx(upper)
    assert found["anova"]["sex"]["chi2"] == pytest.approx(model.anova().loc["sex", "chi2"])
    margins = model.margins(level=0.9)
    pd.testing.assert_frame_equal(pd.DataFrame(found["margins"]), margins, check_dtype=False)
    difference = model.coef["age"] - model.coef["st_depression"]
    assert found["contrasts"][0]["coef"] == pytest.approx(difference)
    cooks = model.influence().cooks
    assert found["influential_rows"][0]["cooks"] == pytest.approx(cooks.max())
    assert found["influential_rows"][0]["row"] == cooks.idxmax() + 1
    assert found["cv"]["auc"] == pytest.approx(model.cv_scores.auc)
    text = run(f"{FIT} {flags} --table odds.md").out
    for words in ("90%", f"{upper:.3f}", "Tests by term", "marginal", "age - st_depression"):
        assert words in text
    assert "female" in Path("odds.md").read_text()


def test_predict_keeps_the_rows_and_counts_what_is_odd(run):
    Path("new.csv").write_text(
        "id,thal,age,sex,note\n007,normal,50,male,=1+1\n008,normal,,male,\n"
        "009,novel,50,male,-5\n010,fixed,120,female,\n"
    )
    ran, model = run("predict model.json new.csv"), lk.load("model.json")
    np.testing.assert_allclose(scored(ran).probability, model.probability("new.csv"), rtol=1e-13)
    lines = ran.out.splitlines()
    assert lines[1].startswith("007,normal,50,male,'=1+1,0.")
    assert lines[2:4] == ["008,normal,,male,,,", "009,novel,50,male,-5,,"]
    for words in ("missing value in age (1 row)", "'novel'", "outside the training range", "--raw"):
        assert words in ran.err
    other = scored(run("predict model.json new.csv --raw --unseen average --threshold 0.01"))
    assert other.note[0] == "=1+1"
    assert other.prediction.fillna("").tolist() == ["yes", "", "yes", "yes"]


def test_predict_streams_intervals_to_parquet(run):
    rows = pd.concat([HEART] * 5, ignore_index=True).assign(
        disease=lambda f: 1 * (f.disease == "yes")
    )
    rows.loc[:600, "age"] = None  # a first part without any prediction
    rows.to_csv("many.csv", index=False)
    run("fit many.csv 'disease ~ age' --out m.json")
    run("predict m.json many.csv --interval --level 0.8 --memory-limit 1kB --out s.parquet")
    found, expected = pd.read_parquet("s.parquet"), lk.load("m.json").interval(rows, level=0.8)
    np.testing.assert_allclose(found[["probability", "lower", "upper"]], expected, rtol=1e-12)
    assert found.prediction.dropna().tolist() == (expected.prob.dropna() > 0.5).tolist()


def test_several_classes_through_every_command(run):
    found = strict(run("fit heart.csv 'thal ~ age + sex' --multinomial --json -o m.json").out)
    model = lk.load("m.json")
    assert found["coefficients"]["normal"]["age"]["coef"] == model.coef["normal", "age"]
    names = [f"probability_{label}" for label in model.classes]
    rows = scored(run("predict m.json heart.csv"))
    np.testing.assert_allclose(rows[names], model.probability(HEART), rtol=1e-13)
    assert rows.prediction.tolist() == model.predict(HEART).tolist()
    in_sql = duckdb.from_df(HEART.astype(object)).query(
        "t", f"SELECT {run('sql m.json').out} FROM t"
    )
    np.testing.assert_allclose(in_sql.df()[names], rows[names], rtol=1e-10)
    assert "reversible" in run("evaluate m.json heart.csv").out


def test_evaluate_chooses_and_saves_a_threshold(run):
    found = strict(run("evaluate model.json heart.csv --json --costs 1 4 --out model.json").out)
    model, rows = lk.load("model.json"), HEART.dropna(subset="thal")
    p, y = model.probability(rows), (rows.disease == "yes").to_numpy()
    assert model.threshold == found["threshold"] == 0.2
    assert found["brier"] == pytest.approx(np.mean((p - y) ** 2))
    assert found["mean_cost"] == pytest.approx(np.mean(((p > 0.2) & ~y) + 4 * ((p <= 0.2) & y)))


def test_sql_scores_as_the_model_does(run):
    database = sqlite3.connect(":memory:")
    HEART.to_sql("heart", database)
    found = database.execute(f"SELECT {run('sql model.json --dialect sqlite').out} FROM heart")
    expected = lk.load("model.json").probability(HEART)
    np.testing.assert_allclose(np.array(found.fetchall(), float)[:, 0], expected, rtol=1e-10)
    database.close()


def test_example_and_version(run):
    assert run("example tumours").out == lk.example_path("tumours").read_text()
    assert run("--version").out == f"logitkit {lk.__version__}\n"


def test_the_manuals_commands_run(run, folder):
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text("utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", manual, re.S)).replace("\\\n", "").splitlines()
    assert len(lines) > 10
    for line in lines:
        run(line.removeprefix("logitkit "))
        for name in re.findall(r"--(?:out|report|table) (\S+)", line):
            assert (folder / name).stat().st_size


def test_headers_that_differ_in_case_and_spacing_are_matched(run):
    run("fit heart.csv 'disease ~ age + chest_pain' --out m.json")
    expected = scored(run("predict m.json heart.csv")).probability
    HEART.rename(columns=lambda name: name.replace("_", " ").title()).to_csv("new.csv", index=False)
    ran = run("predict m.json new.csv")
    assert scored(ran).probability.equals(expected)
    assert "'Chest Pain' for 'chest_pain'" in ran.err
    assert "Disease = yes" in run("fit new.csv --target disease").out
    # Never where it is ambiguous, in the file or in the model.
    HEART.rename(columns={"age": "Age", "vessels": "AGE"}).to_csv("two.csv", index=False)
    assert "no column 'age'" in run("predict m.json two.csv", status=1).err
    run("fit two.csv 'disease ~ Age + AGE' --out two.json")
    assert "no column 'AGE'" in run("predict two.json new.csv", status=1).err


def test_a_file_with_no_header_through_every_command(run):
    rows = lk.example("heart")[["age", "sex", "disease"]]
    rows.to_csv("bare.data", sep=" ", header=False, index=False)
    run("fit bare.data --target x2 --out bare.json")
    expected = lk.fit("disease ~ .", rows).probability(rows)
    run("predict bare.json bare.data --out scored.csv")
    assert pd.read_csv("scored.csv").probability.to_numpy() == pytest.approx(expected)
    assert "x0" in run("fit bare.data --target 1", status=1).err


def test_marks_and_the_decimal_mark_are_not_repeated_at_scoring(run, folder):
    heart = lk.example("heart")
    heart.loc[0, "st_depression"] = -999
    heart.to_csv("de.csv", sep=";", decimal=",", index=False)
    run('fit de.csv "disease ~ st_depression" --missing -999 --out de.json')
    (folder / "new.csv").write_text("st_depression;disease\n-999;no\n1,250;yes\n0;no\n")
    scored = pd.read_csv(io.StringIO(run("predict de.json new.csv").out), sep=";", dtype=str)
    expected = lk.fit("disease ~ st_depression", heart[1:]).probability({"st_depression": [1.25]})
    assert pd.isna(scored.probability[0])
    assert float(scored.probability[1].replace(",", ".")) == pytest.approx(expected[0])
    assert json.loads(run("evaluate de.json new.csv --json").out)["rows_used"] == 2


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--standardize", {"standardize": True}),
        ("--standardize all", {"standardize": True}),
        ("--standardize numeric", {}),
        ("--standardize none", {"standardize": False}),
        ("--no-standardize", {"standardize": False}),
    ],
)
def test_ways_to_standardize(run, flags, options):
    run(f'fit heart.csv {flags} "disease ~ age + sex" --alpha 0.1 --out m.json')
    expected = lk.fit("disease ~ age + sex", "heart.csv", alpha=0.1, **options)
    assert list(lk.load("m.json").coef) == pytest.approx(list(expected.coef))


def test_several_positive_values(run):
    run('fit heart.csv "thal ~ 1" --positive fixed --positive reversible --out m.json')
    events = lk.example("heart").thal.dropna() != "normal"
    assert lk.load("m.json").coef.iloc[0] == pytest.approx(np.log(events.sum() / (~events).sum()))


def test_evaluate_can_score_unseen_categories(run):
    lk.example("heart").dropna().replace("fixed", "new").to_csv("new.csv", index=False)
    assert json.loads(run("evaluate model.json new.csv --json").out)["rows_used"] < 297
    assert (
        json.loads(run("evaluate model.json new.csv --json --unseen average").out)["rows_used"]
        == 297
    )


def test_titanic_under_target(run):
    rng = np.random.default_rng(0)
    tickets = [f"{'' if i % 4 else 'PC '}{17000 + 7 * (i % 160)}" for i in range(200)]
    table = {"survived": rng.integers(2, size=200), "ticket": tickets, "age": rng.random(200)}
    pd.DataFrame(table).to_csv("ship.csv", index=False)
    assert "ticket" in run("fit ship.csv --target survived --out m.json").out
    assert list(lk.load("m.json").coef.index) == ["Intercept", "age"]


def test_every_option_of_the_library_is_a_flag_and_is_worded_as_one():
    from dataclasses import fields

    from logitkit.cli import arguments, terminal
    from logitkit.fitting.options import Options

    options = {*lk.fit.__wrapped__.__kwdefaults__, *(field.name for field in fields(Options))}
    options -= {"reading", "intercept", "sampling", "clustered"}
    assert options <= vars(arguments.parse(["fit", "a.csv"])).keys()
    assert options <= set(terminal.KEYWORDS)


def test_every_command_has_its_help(run):
    from logitkit.cli import arguments

    for command in arguments._COMMANDS:
        assert f"logitkit {command}" in run(f"{command} --help").out
