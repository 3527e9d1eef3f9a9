"""`standardize="numeric"`: numbers are scaled for the penalty, and indicators are not."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def by_hand(X, y, units, **options):
    """The coefficients from dividing the columns by `units` and penalising them as they stand."""
    scaled = lk.fit_arrays(X / units, y, standardize=False, **options).coef.to_numpy()
    return scaled / np.r_[1, units]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_only_columns_of_0_and_1_are_left_unscaled(form, l1_ratio):
    rng, n = np.random.default_rng(0), 400
    rare, common, counts = rng.random(n) < 0.05, rng.random(n) < 0.9, rng.poisson(0.2, n)
    X = np.column_stack([rare, common, 2 * (rng.random(n) < 0.3), counts, rng.normal(9, 3, n)])
    y, w = rng.random(n) < expit(X @ [2, 1, 0.5, 1, 0.3] - 4), rng.integers(1, 4, n)
    options = {"alpha": 0.004, "l1_ratio": l1_ratio, "weights": w}
    sd = X.repeat(w, axis=0).std(axis=0)
    found = lk.fit_arrays(form(X), y, **options).coef
    assert_allclose(found, by_hand(X, y, np.r_[1, 1, sd[2:]], **options), 1e-6)
    along = lk.path(form(X), y, [0.004], l1_ratio, weights=w)
    assert_allclose(along.coefs[0], found[1:], 1e-6)
    glmnets = lk.fit_arrays(form(X), y, standardize=True, **options).coef
    assert_allclose(glmnets, by_hand(X, y, sd, **options), 1e-6)


@pytest.mark.parametrize("levels", [4, 30])  # stored dense, and sparse
def test_a_number_by_a_factor_is_scaled_by_the_number_alone(levels):
    rng, n = np.random.default_rng(0), 600
    g, x = rng.geometric(3 / (levels + 2), n).clip(max=levels), rng.normal(20, 10, n)
    y = rng.random(n) < expit(x / 20 * (g % 2) - 0.5)
    model = lk.fit("y ~ x * C(g)", {"y": y, "x": x, "g": g}, alpha=0.01)
    dummies = pd.get_dummies(g, drop_first=True).to_numpy(float)
    size, count = np.sqrt(np.mean(x[g > 1] ** 2)), dummies.shape[1]
    X = np.column_stack([x, dummies, dummies * x[:, None]])
    units = np.r_[x.std(), np.ones(count), np.full(count, size)]
    assert_allclose(model.coef, by_hand(X, y, units, alpha=0.01), 1e-6)


def test_a_0_1_number_is_a_factor_of_two_levels():
    rows = lk.example("heart").assign(b=lambda t: 1 * (t.age > 65))
    fits = [lk.fit(f"disease ~ cholesterol * {b}", rows, alpha=0.02) for b in ("b", "C(b)")]
    assert_allclose(fits[0].probability(rows), fits[1].probability(rows), 1e-7)


def test_a_factor_of_many_rare_levels_does_no_harm(tmp_path):
    rng, n, levels = np.random.default_rng(0), 12_000, 300
    shares = 1 / np.arange(5, levels + 5)
    place, x = rng.choice(levels, n, p=shares / shares.sum()), rng.normal(size=n)
    y = rng.random(n) < expit(x + rng.normal(0, 0.3, levels)[place] - 1)
    rows = pd.DataFrame({"y": y, "x": x, "zip": [f"z{k}" for k in place]})

    def held_out(formula, **options):
        lk.fit(formula, rows[:3000], **options).save(tmp_path / "model.json")
        p = lk.load(tmp_path / "model.json").probability(rows[3000:], unseen="average")
        return -np.log(np.where(y[3000:], p, 1 - p)).mean()

    tuned = {"alpha": "cv", "cv": 3}
    numeric, without = held_out("y ~ x + zip", **tuned), held_out("y ~ x")
    assert numeric < without < held_out("y ~ x + zip", standardize=True, **tuned)
