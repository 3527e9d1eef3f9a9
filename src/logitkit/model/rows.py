"""Rows with their outcomes: those that a model was fitted on, or new ones to judge it by."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.model import matrices
from logitkit.solve.loop import NotFiniteError
from logitkit.tables.columns import Frame

Found = TypeVar("Found")


@dataclass
class Rows:
    encoding: Encoding | MatrixEncoding
    outcome: Outcome
    #: Not centred. Every row is complete and has a positive weight; for arrays, see `complete`.
    blocks: Source[Block]
    #: The same rows in the same parts as typed columns; None for arrays.
    typed: Source[Frame] | None = None
    n_dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    #: The number of clusters, where it is known without a round over the rows.
    n_clusters: int | None = None
    #: What must not go unread: that the dropped rows are many, or unlike the rest.
    warnings: list[str] = field(default_factory=list)

    @property
    def frames(self) -> Source[Frame]:
        if self.typed is not None:
            return self.typed
        assert isinstance(self.encoding, MatrixEncoding)
        return self.blocks.derive(self.encoding.frame)

    def complete(self, sampling: bool = False) -> "Rows":
        """Rows of arrays without those that have a missing value or no weight."""
        assert isinstance(self.encoding, MatrixEncoding)
        found = matrices.complete(self.blocks, self.encoding.columns, self.outcome, sampling)
        return replace(
            self, blocks=found.blocks, n_dropped=found.n_dropped, missing=found.missing,
            warnings=found.warnings,
        )  # fmt: skip

    def fitted_by(
        self, fit: Callable[["Rows"], Found], known_gaps: bool, sampling: bool = False
    ) -> Found:
        """Fit the complete rows of arrays. The solver's first pass is the check on X."""
        if not known_gaps:
            try:
                return fit(self)
            except NotFiniteError:
                pass
        return fit(self.complete(sampling))
