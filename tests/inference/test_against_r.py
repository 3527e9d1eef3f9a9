"""Intervals, tests, robust errors, effects and Firth's method against R's figures."""

from functools import cache

import cases
import numpy as np
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
fitted = cache(cases.fit)


def figures(values):
    return np.array(values, float)


def assert_within_errors(ours, theirs, se, tolerance):
    assert_allclose(ours / figures(se), figures(theirs) / figures(se), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "name", [name for name in cases.names("binary") if "profile_lower" in cases.CASES[name]["fit"]]
)
def test_profile_intervals(name):
    case = cases.CASES[name]
    table, expected = fitted(name).table(ci="profile").loc[case["terms_python"]], case["fit"]
    for side in ("lower", "upper"):
        assert_within_errors(table[side], expected[f"profile_{side}"], expected["se"], 1e-5)
        assert_allclose(table[f"or_{side}"], np.exp(table[side]))


@pytest.mark.parametrize("name", cases.names(having="lr_tests"))
def test_type_two_tests(name):
    table, expected = fitted(name).anova(), cases.CASES[name]["lr_tests"]
    assert list(table.columns) == ["chi2", "df", "p"] and len(table) == len(expected)
    for row in expected:
        chi2, df, p = table.loc[row["term"]]
        assert chi2 == pytest.approx(row["chi2"], abs=1e-6)
        assert df == row["df"]
        assert p == pytest.approx(row["p"], rel=1e-4)


@pytest.mark.parametrize("name", cases.names(having="robust_se"))
def test_robust_errors(name):
    case = cases.CASES[name]
    for kind, expected in case["robust_se"].items():
        if kind == "n_clusters":
            continue
        model = cases.fit(name, **({kind: case[kind]} if kind == "cluster" else {"cov": kind}))
        assert_allclose(model.table()["se"][case["terms_python"]], figures(expected), rtol=1e-6)
        if kind == "cluster":
            assert model.result.clusters == case["robust_se"]["n_clusters"]


@pytest.mark.parametrize("name", cases.names(having="marginal_effects"))
def test_marginal_effects(name):
    expected = cases.CASES[name]["marginal_effects"]
    table = fitted(name).margins().set_index(["variable", "contrast"])
    assert len(table) == len(expected)
    for row in expected:
        found = table.loc[row["variable"], row["contrast"]]
        assert found["estimate"] == pytest.approx(row["estimate"], abs=1e-5 * row["se"])
        assert found["se"] == pytest.approx(row["se"], rel=1e-5)


@pytest.mark.parametrize("name", cases.names("binary", having="predictions"))
def test_prediction_intervals(name):
    expected = cases.CASES[name]["predictions"]
    found = fitted(name).interval(cases.rows(name).iloc[expected["row"]])
    assert list(found.columns) == ["prob", "lower", "upper"]
    for column in found:
        assert_allclose(found[column], expected[column], rtol=1e-6)


@pytest.mark.parametrize("name", cases.names(having="diagnostics"))
def test_influence(name):
    expected = cases.CASES[name]["diagnostics"]
    found = fitted(name).influence()
    assert len(found) == cases.CASES[name]["n_complete"]
    for column in ("hat", "cooks", "deviance_residual", "pearson_residual"):
        assert_allclose(found.loc[expected["row"], column], expected[column], rtol=1e-6)


@pytest.mark.parametrize("name", cases.names(having="firth"))
def test_firth(name):
    case, model = cases.CASES[name], cases.fit(name, firth=True)
    expected, terms = case["firth"], case["terms_python"]
    table = model.table(None if "profile_p" in expected else "wald").loc[terms]
    assert model.stats.penalised_loglik == pytest.approx(expected["penalised_loglik"], rel=1e-7)
    assert model.stats.loglik == pytest.approx(expected["loglik"], rel=1e-5)
    assert_within_errors(table["coef"], expected["coef"], expected["se"], 1e-5)
    assert_allclose(table["se"], expected["se"], rtol=1e-5)
    assert (model.separation is not None) == (case["kind"] == "separated")
    if "profile_p" in expected:
        for side in ("lower", "upper"):
            assert_within_errors(table[side], expected[f"profile_{side}"], expected["se"], 1e-5)
        assert_allclose(table["p"], expected["profile_p"], rtol=1e-5)
        tests = model.anova()
        for term in tests.index[tests["df"] == 1].intersection(terms):
            assert tests["p"][term] == pytest.approx(table["p"][term], rel=1e-5)
