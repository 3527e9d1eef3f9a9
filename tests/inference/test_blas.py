"""NumPy's and SciPy's BLAS are held to one thread during a user's call, and then let go."""

import pytest
import scipy.linalg  # noqa: F401
from inference.simulated import sample
from threadpoolctl import threadpool_info, threadpool_limits

import logitkit as lk
from logitkit.inference.estimate import Estimate

ROWS = sample()


def limits():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.mark.parametrize(
    "call",
    [
        lambda model: lk.fit("y ~ x + g", ROWS, cov="hc3").summary(),
        lambda model: model.table(),
        lambda model: lk.pool([model, lk.fit("y ~ x + g", ROWS.assign(x=ROWS.z))]).table(),
    ],
)
def test_blas_has_one_thread_inside_a_call(call, monkeypatch):
    model, seen, errors = lk.fit("y ~ x + g", ROWS), set(), Estimate.standard_errors

    def watched(estimate):
        seen.update(limits())
        return errors(estimate)

    monkeypatch.setattr(Estimate, "standard_errors", watched)
    with threadpool_limits(2, "blas"):
        call(model)
        assert limits() == {2}
    assert seen == {1}
