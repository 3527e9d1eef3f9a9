"""Fits against R's figures."""

import cases
import numpy as np
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def figures(values):
    return np.array(values, float).ravel()


def check_statistics(stats, expected):
    for name in ("loglik", "loglik_kernel", "deviance", "null_deviance", "aic", "bic"):
        if name in expected:
            assert getattr(stats, name) == pytest.approx(expected[name], rel=1e-9), name
    for name in ("nobs", "rank", "df_residual", "df_null"):
        if name in expected:
            assert getattr(stats, name) == expected[name], name


def check_table(table, expected):
    se = figures(expected["se"])
    for ours, theirs in [("coef", "coef"), ("lower", "wald_lower"), ("upper", "wald_upper")]:
        if theirs in expected:
            assert_allclose(table[ours] / se, figures(expected[theirs]) / se, rtol=0, atol=1e-6)
    assert_allclose(table["se"], se, rtol=1e-6)
    assert_allclose(table["z"], figures(expected["z"]), rtol=1e-6, atol=1e-6)
    assert_allclose(table["p"], figures(expected["p"]), rtol=1e-3, atol=1e-300)


@pytest.mark.parametrize("name", cases.names("binary"))
def test_binary_fit(name):
    case, model = cases.CASES[name], cases.fit(name)
    table = model.table().loc[case["terms_python"]]
    check_table(table, case["fit"])
    check_statistics(model.stats, case["fit"])
    assert list(table["coef"].isna()) == case["fit"]["aliased"]
    assert model.stats.pearson_chi2 == pytest.approx(case["fit"]["pearson_chi2"], rel=1e-5)
    assert model.stats.rows_dropped == case["n_rows"] - case["n_complete"]
    assert model.separation is None
    shown = cases.rows(name).iloc[case["predictions"]["row"]]
    assert_allclose(model.probability(shown), case["predictions"]["prob"], rtol=1e-6)


@pytest.mark.parametrize("name", cases.names("multinomial"))
def test_multinomial_fit(name):
    case, model = cases.CASES[name], cases.fit(name)
    assert list(model.classes) == case["classes"]
    index = [(label, term) for label in case["classes"][1:] for term in case["terms_python"]]
    check_table(model.table().loc[index], case["fit"])
    check_statistics(model.stats, case["fit"])
    shown = cases.rows(name).iloc[case["predictions"]["row"]]
    assert_allclose(model.probability(shown), case["predictions"]["prob"], rtol=1e-6)


@pytest.mark.parametrize("name", cases.names("separated"))
def test_separation(name):
    case, found = cases.CASES[name], cases.fit(name)
    expected, terms = case["separation"], case["terms_python"]
    status = dict(zip(found.separation.terms, found.separation.status, strict=True))
    assert [status.get(term, "finite") for term in terms] == expected["status"]
    assert found.separation.type == expected["type"]
    assert found.separation.n_perfectly_predicted == expected["n_perfectly_predicted"]
    assert found.stats.deviance == pytest.approx(expected["limit_deviance"], rel=1e-9)
    if "limit_coef" in expected:
        table, se = (
            cases.fit(name, separation="limit").table().loc[terms],
            figures(expected["limit_se"]),
        )
        assert_allclose(table["coef"] / se, figures(expected["limit_coef"]) / se, rtol=0, atol=1e-6)
        assert_allclose(table["se"], se, rtol=1e-6)
        assert [f"{v:+}" for v in table["coef"][np.isnan(se)]] == list(status.values())
