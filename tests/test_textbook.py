"""The lesson's formulas against the same formulas written naively, and descent as a solver."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit import textbook as tb

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
HEART, TUMOURS = lk.example("heart"), lk.example("tumours")
X, Y = TUMOURS[["radius", "texture"]].to_numpy(), (TUMOURS.diagnosis == "malignant").to_numpy()


def suggested_rate(message):
    return float(re.search(r"A rate of (\S+) would work", str(message))[1])


def test_sigmoid_and_its_derivative():
    z = np.linspace(-30, 30, 12).reshape(3, 4)
    assert_allclose(tb.sigmoid(z), 1 / (1 + np.exp(-z)), rtol=1e-14)
    assert_allclose(tb.sigmoid_derivative(z), 0.25 / np.cosh(z / 2) ** 2, rtol=1e-14)
    assert isinstance(tb.sigmoid(0), float) and tb.sigmoid_derivative(0) == 0.25
    assert list(tb.sigmoid([-1e9, 1e9])) == [0, 1]


def test_cost_gradient_and_decision():
    theta = np.array([-3, 0.1, 0.05])
    h = 1 / (1 + np.exp(-theta[0] - X @ theta[1:]))
    assert_allclose(tb.hypothesis(theta, X), h)
    assert_allclose(tb.hypothesis(theta, X[0]), h[:1])
    assert tb.cost(theta, X, Y) == pytest.approx(-np.log(np.where(Y, h, 1 - h)).mean())
    slopes = [(tb.cost(theta + d, X, Y) - tb.cost(theta - d, X, Y)) / 2e-6 for d in np.eye(3) / 1e6]
    assert_allclose(tb.gradient(theta, X, Y), slopes, rtol=1e-6)
    assert list(tb.predict(theta, X, 0.4)) == list(h > 0.4)


def test_cost_is_finite_for_any_theta():
    assert tb.cost([0, 1000], [1], [0]) == 1000
    assert math.isfinite(tb.cost([1e308, 1e308, -1e308], X, Y))


def test_descent_is_exactly_the_rule():
    ones, theta = np.column_stack([np.ones(len(X)), X]), np.zeros(3)
    for _ in range(50):
        theta = theta - 0.005 * ones.T @ (1 / (1 + np.exp(-ones @ theta)) - Y) / len(Y)
    descent = tb.gradient_descent(X, Y, 0.005, 50)
    assert_allclose(descent.theta, theta, rtol=1e-12)
    assert (descent.thetas.shape, descent.costs[0]) == ((51, 3), pytest.approx(math.log(2)))


@pytest.mark.parametrize("rate", [1, 1e308])
def test_a_rising_cost_is_reported_with_a_rate_that_works(rate):
    with pytest.warns(lk.Notice, match="too large") as caught:
        descent = tb.gradient_descent(X, Y, rate, 20)
    assert len(descent.costs) == 21 and np.isfinite(descent.costs).all()
    again = tb.gradient_descent(X, Y, suggested_rate(caught[0].message), 200)
    assert (np.diff(again.costs) < 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tb.cost([0, 0], X, Y), "theta needs 3"),
        (lambda: tb.cost([0, 0, 0], X, Y + 1), "only 0 and 1"),
        (lambda: tb.cost([0, 0, 0], X, Y[:5]), "5 values"),
        (lambda: tb.cost([0, 0], [1, np.nan], [0, 1]), "row 2"),
        (lambda: tb.cost([0, 0, 0], X, TUMOURS.diagnosis), "must hold numbers"),
        (lambda: tb.gradient_descent(X, Y, -1, 5), "learning_rate"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(lk.LogitkitError, match=message):
        call()


@pytest.mark.parametrize(
    ("formula", "table", "options"),
    [
        ("diagnosis ~ radius", TUMOURS, {}),
        ("disease ~ age", HEART, {}),
        ("disease ~ I(age * 1e6 + 1e12) + sex + chest_pain", HEART, {"weights": "cholesterol"}),
        ("disease ~ 0 + age + sex", HEART, {"offset": "st_depression"}),
        ("chest_pain ~ age + sex", HEART, {"multinomial": True}),
    ],
)
def test_the_solver_reaches_the_maximum(formula, table, options):
    exact, model = lk.fit(formula, table, **options), lk.fit(formula, table, solver="gd", **options)
    assert ((model.coef - exact.coef) / exact.table()["se"]).abs().max() < 1e-3
    assert model.converged and (np.diff(model.costs) <= 1e-15).all()
    assert model.costs[-1] == pytest.approx(model.evaluate().log_loss)


def test_the_solver_is_the_textbook_on_standardised_columns():
    with pytest.warns(lk.Notice, match="not converged after 30"):
        model = lk.fit_arrays(X, Y, solver="gd", learning_rate=0.5, max_iter=30)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(model.costs, tb.gradient_descent(standardised, Y, 0.5, 30).costs)
    assert not model.converged


@pytest.mark.parametrize(("rate", "max_iter"), [(100, None), (100, 10), (1e300, None)])
def test_the_solver_refuses_a_rate_that_never_settles(rate, max_iter):
    with pytest.raises(lk.OptionError, match="too large") as caught:
        lk.fit("disease ~ age", HEART, solver="gd", learning_rate=rate, max_iter=max_iter)
    assert lk.fit(
        "disease ~ age", HEART, solver="gd", learning_rate=suggested_rate(caught.value)
    ).converged


def test_the_solver_reports_an_overshoot_that_settles():
    x, rare = np.tile([0, 1], 100), np.arange(200) < 6
    with pytest.warns(lk.Notice, match="did converge"):
        model = lk.fit_arrays(x, rare, solver="gd", learning_rate=55)
    assert_allclose(model.coef, lk.fit_arrays(x, rare).coef, atol=1e-3)


def test_the_regularised_cost_and_gradient():
    theta = np.array([-3, 0.1, 0.05])
    extra = tb.cost(theta, X, Y, penalty=40) - tb.cost(theta, X, Y)
    assert extra == pytest.approx(40 / (2 * len(Y)) * (0.1**2 + 0.05**2))
    rises = [
        tb.cost(theta + d, X, Y, penalty=40) - tb.cost(theta - d, X, Y, penalty=40)
        for d in np.eye(3) / 1e6
    ]
    assert_allclose(tb.gradient(theta, X, Y, penalty=40), np.divide(rises, 2e-6), rtol=1e-6)
    with pytest.raises(lk.OptionError, match="penalty"):
        tb.cost(theta, X, Y, penalty=-1)


def test_regularised_descent_reaches_the_ridge_fit():
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    descent = tb.gradient_descent(Z, Y, tb.safe_learning_rate(Z, penalty=500), 300, penalty=500)
    ridge = lk.fit_arrays(Z, Y, alpha=500 / len(Y), standardize=False)
    assert descent.first_rise is None
    assert_allclose(descent.theta, ridge.coef, rtol=1e-6)


def test_descent_carries_on_from_a_start():
    whole = tb.gradient_descent(X, Y, 0.005, 20)
    rest = tb.gradient_descent(X, Y, 0.005, 12, start=whole.thetas[8])
    assert np.array_equal(rest.thetas, whole.thetas[8:])
    with pytest.raises(lk.DataError, match="theta needs 3"):
        tb.gradient_descent(X, Y, 0.005, 1, start=[0, 0])
