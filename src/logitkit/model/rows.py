"""Rows with their outcomes: those that a model was fitted on, or new ones to judge it by."""

from dataclasses import dataclass, field

from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.tables.columns import Frame


@dataclass
class Rows:
    encoding: Encoding | MatrixEncoding
    outcome: Outcome
    #: Not centred. Every row is complete and has a positive weight.
    blocks: Source[Block]
    #: The same rows in the same parts as typed columns; None for arrays.
    typed: Source[Frame] | None = None
    n_dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    #: The number of clusters, where it is known without a round over the rows.
    n_clusters: int | None = None

    @property
    def frames(self) -> Source[Frame]:
        if self.typed is not None:
            return self.typed
        assert isinstance(self.encoding, MatrixEncoding)
        return self.blocks.derive(self.encoding.frame)
