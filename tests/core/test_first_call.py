"""A new process does its small jobs without numba, and gets the compiled kernels' results."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.kernels import budget

START = """
import sys, numpy as np, logitkit as lk
rng = np.random.default_rng(0)
X = rng.normal(size=({rows}, 20))
y = (X[:, 0] > rng.logistic(size=len(X))) * 1
"""
SMALL_JOBS = """
lk.LogisticRegression().fit(X, y).predict_proba(X[:5])
lk.LogisticRegression(l1_ratio=1).fit(X, y + (X[:, 1] > 1)).predict(X)
model = lk.fit("disease ~ age + sex + thal", lk.example("heart"))
model.summary(), model.anova(), model.margins(), model.evaluate(), model.table("profile")
lk.fit("vessels ~ age + sex", lk.example("heart"), ordinal=True).summary()
"""


def printed(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout.split()


def test_small_jobs_through_each_door_need_no_numba():
    code = START.format(rows=1000) + SMALL_JOBS + "print('numba' in sys.modules)"
    assert printed(code) == ["False"]


def test_a_loop_of_fits_is_compiled():
    code = START.format(rows=100) + "for _ in range(2): lk.fit_arrays(X, y)\n"
    assert printed(code + "print('numba' in sys.modules)") == ["True"]


def test_the_switch_comes_at_the_same_point_at_any_number_of_threads(monkeypatch):
    code = (
        START.format(rows=400_000) + "for k in range(4): print(*lk.fit_arrays(X[k:], y[k:]).coef)"
    )
    found = []
    for threads in ("1", "2"):
        monkeypatch.setenv("LOGITKIT_NUM_THREADS", threads)
        found.append(printed(code))
    assert found[0] == found[1]


@pytest.mark.filterwarnings("ignore::logitkit.Notice")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("disease ~ .", {}),
        ("disease ~ age * chest_pain", {"cluster": "vessels", "offset": "age / 100"}),
        ("chest_pain ~ age + sex", {"multinomial": True}),
        ("vessels ~ age + thal", {"ordinal": True}),
        ("disease ~ .", {"alpha": 0.02, "l1_ratio": 1}),
    ],
)
def test_uncompiled_results_are_the_compiled_ones(formula, options, uncompiled):
    heart = lk.example("heart")
    plain = lk.fit(formula, heart, **options)
    found = plain.table().to_numpy(float), plain.probability(heart)
    budget.use_compiled()
    compiled = lk.fit(formula, heart, **options)
    assert_allclose(found[0], compiled.table().to_numpy(float), rtol=1e-9, atol=1e-12)
    assert_allclose(found[1], compiled.probability(heart), rtol=1e-9)
    assert np.isfinite(found[1]).any()
