import os

import pytest

from logitkit.kernels import budget


@pytest.fixture(autouse=True, scope="session")
def compiled():
    """A process starts uncompiled. Tests get the compiled kernels unless they ask otherwise."""
    if os.environ.get("LOGITKIT_TEST_UNCOMPILED"):
        budget._budget.seconds, budget._MOST_FITS = float("inf"), float("inf")
    else:
        budget.use_compiled()


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setattr(budget, "_budget", budget._Budget())
    monkeypatch.setattr(budget, "_MOST_FITS", float("inf"))
    budget._budget.seconds = float("inf")
