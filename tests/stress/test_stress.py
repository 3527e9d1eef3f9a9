"""No hard problem is answered wrongly. `make stress` runs 5,000; the suite runs the first few."""

import pytest
from stress import problems
from stress.checks import check_maximum, check_ridge, unless_flat

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


@pytest.mark.parametrize("seed", problems.seeds())
def test_maximum_likelihood(seed):
    problem = problems.make(seed)
    with unless_flat():
        model = lk.fit_arrays(problem.X, problem.y, weights=problem.weights, offset=problem.offset)
    check_maximum(model, problem)


@pytest.mark.parametrize("seed", problems.seeds())
def test_ridge_estimator(seed):
    problem = problems.make(seed)
    check_ridge(problem.X, problem, C=10.0 ** (seed % 7 - 3))
