import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On a busy machine, BLAS's threads slow these many small factorisations tenfold."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield
