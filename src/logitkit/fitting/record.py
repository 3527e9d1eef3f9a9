"""A `Fit`: what was asked for and what was found, with the names of its coefficients."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.errors import DataError, OptionError
from logitkit.evaluate.evaluation import Evaluation
from logitkit.families.family import Family
from logitkit.fitting.options import Options, check_options
from logitkit.fitting.result import Result, Training
from logitkit.formula.encoding import Encoding
from logitkit.formula.factors import Term
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.roles import Roles
from logitkit.inference.estimate import Estimate
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats


class Fit:
    """All of it is saved but its training rows. Masks and places are in the order of `names`."""

    def __init__(
        self,
        formula: str | None,
        encoding: Encoding | MatrixEncoding,
        outcome: Outcome,
        roles: Roles,
        options: Options,
        result: Result,
        training: Training | None = None,
    ) -> None:
        self.formula, self.encoding, self.outcome = formula, encoding, outcome
        self.roles, self.options, self.result = roles, options, result
        self._training = training
        self._threshold = options.decision_threshold
        #: Scores on held-out folds, if it was fitted with `cv=`.
        self.cv_scores: Evaluation | None = None

    @classmethod
    def of(cls, fit: "Fit", result: Result | None = None, training: Training | None = None) -> Self:
        """The same fit as one of this class, with another result or training if given."""
        twin = cls(
            fit.formula, fit.encoding, fit.outcome, fit.roles, fit.options, result or fit.result,
            training or fit._training,
        )  # fmt: skip
        twin._threshold, twin.cv_scores = fit._threshold, fit.cv_scores
        return twin

    @property
    def estimate(self) -> Estimate:
        return self.result.estimate

    @property
    def family(self) -> Family:
        return self.result.estimate.family

    @property
    def stats(self) -> Stats:
        return self.result.stats

    @property
    def separation(self) -> Separation | None:
        return self.result.separation

    @property
    def remedy(self) -> str | None:
        """What was done about separation: "shrink", "limit" or "firth". None if there is none."""
        return None if self.separation is None else self.separation.remedy

    @property
    def classes(self) -> tuple[Any, ...]:
        """The outcome's values. Of two, the second is the event."""
        return self.outcome.classes

    @property
    def converged(self) -> bool:
        return self.result.converged

    @property
    def costs(self) -> Floats | None:
        """With `solver="gd"`, the mean cost at zero and after each step."""
        return self.result.costs

    @property
    def threshold(self) -> float:
        """`predict` gives the event above this probability. It is saved with the model."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._threshold = float(check_options({"threshold": value}, self.roles.kinds()).threshold)

    @property
    def table_encoding(self) -> Encoding:
        """The encoding by named columns, which a model of arrays has too."""
        encoding = self.encoding
        return encoding.for_tables if isinstance(encoding, MatrixEncoding) else encoding

    # The coefficients

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of one equation's coefficients."""
        return self.encoding.names[_first_reported(self.family) :]

    @property
    def names(self) -> list[Any]:
        return coefficient_names(self.encoding, self.outcome, self.family)

    @cached_property
    def places(self) -> Ints:
        """Where each coefficient is in theta."""
        return coefficient_places(self.encoding, self.family)

    @property
    def estimated(self) -> Mask:
        """False for those of columns that were dropped as dependent."""
        return self.estimate.estimated[self.places]

    @property
    def diverging(self) -> Mask:
        terms = set(self.separation.terms) if self.separation else set()
        return np.array([name in terms for name in self.names], bool)

    def coefficients_in(self, terms: Sequence[Term]) -> Mask:
        chosen = {column for term in terms for column in term.columns}
        return np.tile(
            np.array([name in chosen for name in self.columns], bool), self.family.equations
        )

    def functions(self, chosen: Ints | Mask | slice = slice(None)) -> Floats:
        """A column for each chosen coefficient, whose product with theta is that coefficient."""
        return self.estimate.functions(self.places[chosen])

    # What it can and cannot give

    def require(self, ability: str, what: str) -> None:
        if (reason := self.family.lacks.get(ability)) is not None:
            raise OptionError(f"{what} is not available for {self.family.name} models: {reason}.")

    def require_errors(self, what: str) -> Floats:
        """The root of the covariance, which a penalised fit lacks."""
        if self.estimate.root is not None:
            return self.estimate.root
        if not self.options.penalised:
            raise OptionError(f"This model has no {what}. {' '.join(self.result.notices)}".strip())
        raise OptionError(
            f"A penalised fit has no {what}: the penalty biases the coefficients on purpose, so "
            "the usual ones would be wrong. Fit without alpha= and bounds=, or with firth=True."
        )

    def require_likelihood(self, what: str, instead: str) -> None:
        self.require_errors(what)
        if self.result.cov != "model":
            raise OptionError(
                f"There are no {what} with robust or clustered errors or sampling weights, since "
                f"they would trust the likelihood that those distrust. Use {instead}."
            )

    # The training rows

    @property
    def has_rows(self) -> bool:
        return self._training is not None

    def training(self, checked: bool = True) -> Training:
        """A fit refers to the caller's arrays instead of copying them, so they are checked."""
        if (training := self._training) is None:
            raise OptionError(
                "This needs the rows that the model was fitted on, and a saved model holds none. "
                "Give them as data=."
            )
        if checked and training.rows.typed is None and training.rows.blocks.in_memory:
            loss = training.objective.evaluate(training.probe).loss
            if not math.isclose(loss, training.probe_loss, rel_tol=1e-8, abs_tol=1e-9):
                raise DataError(
                    "The arrays that the model was fitted on have been changed since. Give the "
                    "original ones as data=(X, y), or fit again."
                )
        return training


def coefficient_names(
    encoding: Encoding | MatrixEncoding, outcome: Outcome, family: Family
) -> list[Any]:
    """The labels of `model.coef`: terms or, for a multinomial outcome, (class, term) pairs."""
    names = encoding.names[_first_reported(family) :]
    if outcome.kind != "multinomial":
        return list(names)
    return [(label, name) for label in outcome.classes[-family.equations :] for name in names]


def coefficient_places(encoding: Encoding | MatrixEncoding, family: Family) -> Ints:
    return family.places(encoding.slots[_first_reported(family) :], encoding.width)


def _first_reported(family: Family) -> int:
    """An encoding starts with the constant even if the family reports no intercept."""
    return 0 if family.has_intercept else 1
