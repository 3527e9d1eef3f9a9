"""What an estimator keeps of its fit, and how that is stored: as plain values only."""

from typing import Any, NamedTuple

from logitkit import stand_ins
from logitkit.data.design import DesignMatrix
from logitkit.fitting.by_c import Settings, Solved


class FitRecord(NamedTuple):
    """All that a summary without inference needs, besides the estimator's public attributes."""

    C: float
    l1_ratio: float
    intercept: bool
    iterations: int
    loss: float
    n_rows: int
    class_weights: list[float]
    weighted: bool
    notices: list[str]

    @classmethod
    def of(
        cls, design: DesignMatrix, weighted: bool, settings: Settings, fit: Solved,
        notices: list[str],
    ) -> "FitRecord":  # fmt: skip
        return cls(
            settings.C, settings.l1_ratio, design.intercept, int(fit.iterations), float(fit.loss),
            int(design.n_rows), design.class_weights.tolist(), weighted, notices,
        )  # fmt: skip


def to_plain(found: Any) -> dict[str, Any]:
    """From a `FitRecord` or, for a fit with inference, a `Model`."""
    if isinstance(found, FitRecord):
        return {"record": found._asdict()}
    return {"model": found.__getstate__()}


def from_plain(stored: Any) -> Any:
    if isinstance(stored, _Format1Record):
        settings, *rest = stored
        found = FitRecord._make([*settings[:2], *rest])
        return found._replace(class_weights=list(found.class_weights))
    if not isinstance(stored, dict):  # format 1 held the model itself
        return stored
    if "record" in stored:
        return FitRecord(**stored["record"])
    from logitkit.model.model import Model

    model = Model.__new__(Model)
    model.__setstate__(stored["model"])
    return model


class _Format1Record(tuple[Any, ...]):
    """Format 1 pickled a named tuple from a module that is gone."""

    def __new__(cls, *values: Any) -> "_Format1Record":
        return super().__new__(cls, values)


stand_ins.provide(_Format1Record, ["logitkit.estimators.problem.Record"])
