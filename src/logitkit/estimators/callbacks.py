"""scikit-learn's callbacks, which it has had since 1.9. They see a fit as one task."""

from collections.abc import Callable
from typing import Any


def run_with_callbacks(
    estimator: Any, fit: Callable[[], None], X: Any, y: Any, weight: Any
) -> None:
    if "_skl_callbacks" not in vars(estimator):
        fit()
        return
    from sklearn.callback import with_callbacks

    def observed(estimator: Any) -> None:
        metadata = None if weight is None else {"sample_weight": weight}
        task = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        context = estimator._init_callback_context()
        context.call_on_fit_task_begin(**task)
        fit()
        context.call_on_fit_task_end(**task, reconstruction_attributes={})

    with_callbacks(observed)(estimator)
