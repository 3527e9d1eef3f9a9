"""Encoded rows with their outcomes: those that a model is fitted on, or new ones to judge it by."""

from dataclasses import dataclass, field

from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.roles import Roles
from logitkit.formula.rows import make_block
from logitkit.formula.survey import Survey
from logitkit.tables.columns import Frame

_NO_COLUMNS = Encoding.build([], True, {})


@dataclass
class Rows:
    encoding: Encoding | MatrixEncoding
    outcome: Outcome
    #: As the data settled them. A model keeps these, not the ones that were asked for.
    roles: Roles
    #: Not centred. Every row is complete and has a positive weight; for arrays, see `complete`.
    blocks: Source[Block]
    #: The same rows in the same parts as typed columns; None for arrays.
    typed: Source[Frame] | None = None
    #: With "." expanded; None for arrays.
    formula: str | None = None
    #: Rows with a missing value. Those of weight zero are left out without being counted.
    n_dropped: int = 0
    #: The table's rows, used or not, which a splitter numbers. 0 if the last of them is in use.
    n_read: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    #: The number of clusters, where it is known without a round over the rows.
    n_clusters: int | None = None
    notices: list[str] = field(default_factory=list)
    #: What must not go unread: that the dropped rows are many, or unlike the rest.
    warnings: list[str] = field(default_factory=list)
    #: With sampling weights or strata: the design of all the data, rows left out included.
    survey: Survey | None = None

    @property
    def frames(self) -> Source[Frame]:
        if self.typed is not None:
            return self.typed
        assert isinstance(self.encoding, MatrixEncoding)
        return self.blocks.derive(self.encoding.frame)


def outcome_block(outcome: Outcome, roles: Roles, frame: Frame) -> Block:
    """A frame's outcomes and weights, with no columns."""
    return make_block(frame, _NO_COLUMNS, outcome, roles)
