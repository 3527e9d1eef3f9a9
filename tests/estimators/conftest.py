import pytest
import sklearn


@pytest.fixture
def scikit_learn_1_9():
    """For comparisons with the release whose interface the estimators have."""
    if not sklearn.__version__.startswith("1.9."):
        pytest.skip("compares with scikit-learn 1.9")
