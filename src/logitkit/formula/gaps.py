"""The rows that scoring could not treat as ordinary, and the notices that count them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from logitkit.arrays import Mask
from logitkit.words import listed

HOW_TO_KEEP_ROWS = "To keep rows that lack a predictor, fit with incomplete='indicator'."
_UNSEEN = "a category not seen in training"
_HOW_TO_SCORE_UNSEEN = (
    "To score new categories, use unseen='average', or fit with C(column, min_count=20), which "
    "pools them with the rare ones."
)


@dataclass(frozen=True)
class Gaps:
    """Counts by column. Gaps add."""

    #: The rows without a prediction. A sum keeps only their number.
    unusable: Mask = field(default_factory=lambda: np.zeros(0, bool))
    n_unusable: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    undefined: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    #: Unseen categories that get the mean effect, and gaps of a kind that training lacked.
    averaged: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    #: In a mixed model, by grouping.
    new_groups: Counter[str] = field(default_factory=Counter)
    #: An unseen category of each column that has any.
    examples: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: Gaps) -> Gaps:
        if self is NO_GAPS and other is NO_GAPS:
            return self
        return Gaps(
            n_unusable=self.n_unusable + other.n_unusable,
            missing=self.missing + other.missing,
            unseen=self.unseen + other.unseen,
            undefined=self.undefined + other.undefined,
            outside=self.outside + other.outside,
            examples=other.examples | self.examples,
            averaged=self.averaged + other.averaged,
            filled=self.filled + other.filled,
            new_groups=self.new_groups + other.new_groups,
        )

    def notices(self) -> list[str]:
        causes, remedies = [], []
        if self.missing:
            causes.append(f"a missing value in {_by_column(self.missing)}")
            remedies.append(HOW_TO_KEEP_ROWS)
        if self.unseen:
            causes.append(f"{_UNSEEN} in {_by_column(self.unseen, self.examples)}")
            remedies.append(_HOW_TO_SCORE_UNSEEN)
        if self.undefined:
            causes.append(f"an undefined value of {_by_column(self.undefined)}")
        notices = []
        if causes:
            lost = f"No probability for {_rows(self.n_unusable)}: {'; '.join(causes)}."
            notices.append(" ".join([lost, *remedies]))
        if self.averaged:
            notices.append(
                f"The mean effect in the training data stands in for {_UNSEEN} in "
                f"{_by_column(self.averaged, self.examples)}."
            )
        if self.filled:
            notices.append(
                "The median or the mean effect stands in for a missing value in "
                f"{_by_column(self.filled)}, where the training data had none."
            )
        if self.new_groups:
            notices.append(
                f"The model has no effect for the groups in {_by_column(self.new_groups)}, so "
                "their probabilities are averaged over the distribution of such groups."
            )
        if self.outside:
            notices.append(f"Values lie outside the training range in {_by_column(self.outside)}.")
        return notices


#: Shared, so never to be counted in.
NO_GAPS = Gaps()


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _by_column(counts: Counter[str], examples: dict[str, str] | None = None) -> str:
    def described(name: str, count: int) -> str:
        example = f", such as {examples[name]!r}" if examples else ""
        return f"{name} ({_rows(count)}{example})"

    return listed((described(name, count) for name, count in counts.most_common()), most=10)
