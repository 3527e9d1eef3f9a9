"""A survey's design: its strata and their units, counted over every row, used or not.

A unit is a cluster within a stratum, so that clusters may be numbered afresh in each. Without
clusters each row is a unit, and without strata all the rows are one stratum.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.formula.expression import numbers_in
from logitkit.formula.levels import Lookup, Tally, spell, tally_present
from logitkit.formula.roles import Roles
from logitkit.tables.columns import Frame
from logitkit.words import listed


class _GroupColumn(NamedTuple):
    """A column, and what numbers its groups alike in every part."""

    name: str
    lookup: Lookup

    @property
    def size(self) -> int:
        return len(self.lookup.levels)

    def numbers(self, frame: Frame) -> Ints:
        """-1 where it is missing."""
        column = frame.columns[self.name]
        return np.full(len(frame), -1, np.int32) if column.missing().all() else self.lookup(column)


class _StratumCounts(NamedTuple):
    #: By stratum: its rows, and the least and greatest `fpc` in them.
    rows: Ints
    least: Floats
    greatest: Floats
    #: The sorted `_pair`s of a stratum and a cluster that occur, if there are both.
    pairs: Ints


@dataclass(frozen=True)
class Survey:
    roles: Roles
    strata: _GroupColumn | None
    clusters: _GroupColumn | None
    counts: _StratumCounts

    @property
    def n_units(self) -> Ints:
        """By stratum."""
        if self.clusters is None:
            return self.counts.rows
        if self.strata is None:
            return np.array([self.clusters.size])
        strata = self.counts.pairs // max(self.clusters.size, 1)
        return np.bincount(strata, minlength=len(self.counts.rows))

    def numbers(self, frame: Frame) -> dict[str, Ints]:
        """The fields of a block that strata decide, with -1 for a row that lacks its group."""
        if self.strata is None:
            return {}
        stratum = self.strata.numbers(frame)
        if self.clusters is None:
            return {"stratum": stratum}
        cluster = self.clusters.numbers(frame)
        unit = np.searchsorted(self.counts.pairs, _pair(stratum, cluster, self.clusters.size))
        return {"stratum": stratum, "cluster": np.where(cluster < 0, -1, unit)}

    def variance_factors(self, used: Mask) -> Floats:
        """By stratum, (1 - n / N) n / (n - 1) for n units of N. `used` strata have fitted rows."""
        n_units, unsampled = self.n_units, 1 - self._sampled_shares()
        if not unsampled[used].any():
            raise DataError(
                f"By {self.roles.fpc!r}, every unit of the population was sampled, which leaves no "
                "sampling error. fpc= is the number of units in a stratum's population, or the "
                "share of them that was sampled."
            )
        if (lonely := used & (n_units == 1) & (unsampled > 0)).any():
            if self.strata is None:
                raise DataError("Clustered errors need at least two clusters, and there is one.")
            unit = "row" if self.clusters is None else f"unit of {self.clusters.name!r}"
            raise DataError(
                f"There is only one {unit} in {self._named(lonely)}, and a variance needs two. "
                "Merge each such stratum with a similar one. If you removed rows before fitting, "
                "give them all and choose with subset=. If the unit was certain to be sampled, "
                "say so with fpc=."
            )
        factors: Floats = unsampled * n_units / np.maximum(n_units - 1, 1)
        return factors

    def _sampled_shares(self) -> Floats:
        """As in R, `fpc` counts a stratum's population if any exceeds 1, and is else the share."""
        fpc, name, n_units = self.counts.greatest, self.roles.fpc, self.n_units
        occupied = n_units > 0

        def refuse(bad: Mask, problem: str) -> None:
            if (bad & occupied).any():
                raise DataError(
                    f"{name!r} {problem} in {self._named(bad & occupied)}. fpc= is the number of "
                    "units in each stratum's population, or else the share of them that was "
                    "sampled."
                )

        refuse(np.isnan(fpc), "has a missing value")
        refuse(self.counts.least < 0, "is negative")
        refuse(~np.isclose(self.counts.least, fpc, rtol=1e-6, atol=0), "has several values")
        if not (fpc > 1).any():
            return np.where(occupied, fpc, 0.0)
        refuse(fpc < n_units, "is less than the number of units sampled")
        return np.divide(n_units, fpc, out=np.zeros(len(fpc)), where=occupied)

    def _named(self, chosen: Mask) -> str:
        if self.strata is None:
            return "the sample"
        levels = list(compress(self.strata.lookup.levels, chosen))
        spelt = (repr(level) if isinstance(level, str) else spell(level) for level in levels)
        noun = "stratum" if len(levels) == 1 else "strata"
        return f"the {noun} {listed(spelt)} of {self.strata.name!r}"


def learn_survey(whole: Source[Frame], roles: Roles) -> Survey:
    """Its faults are not raised here, since only a variance suffers from them."""
    strata, clusters = (_group_column(whole, name, roles) for name in (roles.strata, roles.cluster))
    counts = whole.reduce(partial(_count_strata, strata, clusters, roles.fpc), _joined)
    return Survey(roles, strata, clusters, counts)


def survey_of_rows(n_rows: int) -> Survey:
    """One stratum of independent rows."""
    counts = _StratumCounts(np.array([n_rows]), np.zeros(1), np.zeros(1), np.empty(0, np.int64))
    return Survey(Roles(), None, None, counts)


def _group_column(whole: Source[Frame], name: str | None, roles: Roles) -> _GroupColumn | None:
    if name is None:
        return None

    def joined(first: Tally, second: Tally) -> Tally:
        """The type of a part without values means nothing."""
        if not first.weights.any():
            return second
        return first + second if second.weights.any() else first

    tally = whole.reduce(partial(tally_present, name), joined)
    return _GroupColumn(name, tally.lookup(roles.keep_case))


def _pair(stratum: Ints, cluster: Ints, n_clusters: int) -> Ints:
    return stratum.astype(np.int64) * n_clusters + cluster


def _count_strata(
    strata: _GroupColumn | None, clusters: _GroupColumn | None, fpc: str | None, frame: Frame
) -> _StratumCounts:
    """A row that lacks its stratum or its cluster has no place in the design."""
    size = 1 if strata is None else strata.size
    stratum = np.zeros(len(frame), np.int32) if strata is None else strata.numbers(frame)
    placed, pairs = stratum >= 0, np.empty(0, np.int64)
    if strata is not None and clusters is not None:
        cluster = clusters.numbers(frame)
        placed &= cluster >= 0
        pairs = np.unique(_pair(stratum, cluster, clusters.size)[placed])
    stratum = stratum[placed]
    least = greatest = np.zeros(size)
    if fpc is not None:
        values = numbers_in(frame, fpc)[placed]
        least, greatest = np.full(size, np.inf), np.full(size, -np.inf)
        with np.errstate(invalid="ignore"):  # a NaN is to be kept
            np.minimum.at(least, stratum, values)
            np.maximum.at(greatest, stratum, values)
    return _StratumCounts(np.bincount(stratum, minlength=size), least, greatest, pairs)


def _joined(first: _StratumCounts, second: _StratumCounts) -> _StratumCounts:
    return _StratumCounts(
        first.rows + second.rows,
        np.minimum(first.least, second.least),
        np.maximum(first.greatest, second.greatest),
        np.union1d(first.pairs, second.pairs),
    )
