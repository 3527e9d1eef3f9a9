import pytest


@pytest.fixture
def recent_scikit_learn():
    """For comparisons with behaviour that older releases lack."""
    pytest.importorskip("sklearn", minversion="1.9")
