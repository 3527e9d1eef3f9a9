"""`logitkit evaluate` gives what the library does, and its charts draw those figures."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import logitkit as lk
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEART = lk.example("heart")
OLD, NEW = HEART[:180], HEART[180:]
MODEL, SMALLER = (lk.fit(f"disease ~ {terms}", OLD) for terms in ("age + sex + chest_pain", "age"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    OLD.to_csv("old.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    MODEL.save("model.json")
    SMALLER.save("smaller.json")

    def as_json(command):
        assert not main([*command.split(), "--json"])
        return json.loads(capsys.readouterr().out)

    return as_json


def test_refits(run):
    found = run("evaluate model.json old.csv --bootstrap 5 --seed 3")
    assert found["auc"] == pytest.approx(MODEL.evaluate(bootstrap=5, seed=3).auc)
    assert (found["resamples"], found["optimism"][0]["score"]) == (5, "auc")
    found = run("evaluate model.json old.csv --cv time:2")
    assert found["gini"] == pytest.approx(MODEL.evaluate(cv="time:2").gini)


def test_groups_comparison_and_recalibration(run):
    found = run(
        "evaluate model.json new.csv --by sex --compare smaller.json --costs 1 3 "
        "--recalibrate intercept --out updated.json"
    )
    assert found["groups"]["male"]["ks"] == pytest.approx(MODEL.evaluate(NEW[NEW.sex == "male"]).ks)
    assert found["comparison"]["p"] == pytest.approx(MODEL.compare_auc(SMALLER, NEW).p)
    assert [row["threshold"] for row in found["thresholds"] if row["in_use"]] == [0.25]
    updated = lk.load("updated.json")
    assert updated.probability(NEW).mean() == pytest.approx((NEW.disease == "yes").mean())
    assert updated.threshold == 0.25


def test_the_decision_curve_draws_net_benefit_and_treating_all():
    ax = MODEL.plot.decision_curve(NEW, thresholds=[0.1, 0.2, 0.5], ax=Figure().subplots())
    model, everyone, nobody = (line.get_ydata() for line in ax.lines[:3])
    y, p, odds = NEW.disease == "yes", MODEL.probability(NEW), np.array([1 / 9, 1 / 4, 1])
    treated = (p >= np.array([[0.1], [0.2], [0.5]])).astype(float)
    assert model == pytest.approx((treated @ y - odds * (treated @ ~y)) / len(NEW))
    assert everyone == pytest.approx(y.mean() - odds * (1 - y.mean()))
    assert not np.any(nobody)
    with pytest.raises(lk.OptionError, match="one event"):
        lk.fit("chest_pain ~ age", OLD, multinomial=True).plot.decision_curve()
    with pytest.raises(lk.OptionError, match="not including 1"):
        MODEL.evaluate().net_benefit([10, 20])
