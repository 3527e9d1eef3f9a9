import math
import os

import pytest

from logitkit.kernels import budget


def stay_uncompiled(patch):
    patch.setattr(budget, "_budget", budget._Budget(math.inf))
    patch.setattr(budget, "count_fit", lambda *job: None)


@pytest.fixture(autouse=True, scope="session")
def compiled():
    """A process starts uncompiled. Tests get the compiled kernels unless they ask otherwise."""
    if os.environ.get("LOGITKIT_TEST_UNCOMPILED"):
        stay_uncompiled(pytest.MonkeyPatch())
    else:
        budget.use_compiled()


@pytest.fixture
def uncompiled(monkeypatch):
    stay_uncompiled(monkeypatch)
