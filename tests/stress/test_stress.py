"""No hard problem is answered wrongly. `make stress` runs 5,000; the suite runs the first few."""

import pytest
from stress import problems
from stress.checks import check_maximum, check_ridge, refused_only_if

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
#: A huge weight makes several pivots small, and their rounding errors multiply.
SMALL_PIVOTS = 2238


@pytest.mark.parametrize("seed", sorted({*problems.seeds(), SMALL_PIVOTS}))
def test_maximum_likelihood(seed):
    problem = problems.make(seed)
    with refused_only_if(seed in problems.FLAT):
        model = lk.fit_arrays(problem.X, problem.y, weights=problem.weights, offset=problem.offset)
        check_maximum(model, problem)


@pytest.mark.parametrize("seed", problems.seeds())
def test_ridge_estimator(seed):
    problem = problems.make(seed, tiny_weights=True)
    check_ridge(problem.X, problem, C=10.0 ** (seed % 7 - 3))
