"""The cone of separating directions, explored by linear programs.

Each row a of the source asks for a'v >= 0. The program is Konis's (Linear programming
algorithms for detecting separated data, 2007), solved on a growing subset of the rows: few of
them bind, and a round over the source finds the ones that a trial solution breaks.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Source
from logitkit.errors import SeparationError

#: With rows of unit length and directions in the unit box, a smaller margin counts as none.
LEAST_MARGIN = 1e-8


class Cone:
    def __init__(self, rows: Source[Floats], dimensions: int) -> None:
        self.rows = rows
        self._active = np.empty((0, dimensions))

    def widest(self, guess: Floats) -> Floats | None:
        """A direction that separates every row that any does, or None if none does."""
        guess = guess / (np.abs(guess).max() or 1.0)
        least = self.rows.reduce(lambda rows: float((rows @ guess).min(initial=np.inf)), min)
        if 2 * LEAST_MARGIN < least < np.inf:
            return guess
        found = np.zeros(self._active.shape[1])
        while True:
            remaining = self._sum_of_unmoved(found)
            direction = self.furthest(remaining)
            if not remaining @ direction > LEAST_MARGIN or not self._moves_more(found, direction):
                return found if found.any() else None
            found = found + direction

    def signs(self, functions: Floats, inside: Floats) -> Floats:
        """+1 or -1 for each linear function that has one sign all over the cone, else NaN."""
        functions = functions / np.linalg.norm(functions, axis=1, keepdims=True)
        signs: Floats = np.sign(functions @ inside)
        signs[np.abs(functions @ inside) <= LEAST_MARGIN] = np.nan
        signed = functions * np.nan_to_num(signs)[:, None]
        # A function that is itself a row, as for a level with no events, needs no program.
        closest = np.max(self.rows.map(lambda a: (a @ signed.T).max(axis=0, initial=0.0)), axis=0)
        for index in np.flatnonzero(closest < 1 - 1e-15):
            if not np.isnan(signs[index]):
                signs[signed @ self.furthest(-signed[index]) < -LEAST_MARGIN] = np.nan
        return signs

    def furthest(self, aim: Floats) -> Floats:
        """The direction in the cone and the unit box with the largest aim'v."""
        from scipy.optimize import linprog

        if not aim.any():
            return aim
        aim, tight = aim / np.abs(aim).max(), {"primal_feasibility_tolerance": 1e-10}
        for _ in range(1000):
            limits = {"A_ub": -self._active, "b_ub": np.zeros(len(self._active))}
            result = linprog(-aim, **limits, bounds=(-1, 1), options=tight)
            if result.x is None:
                result = linprog(-aim, **limits, bounds=(-1, 1), method="highs-ipm")
            if result.x is None:
                break
            grown = np.unique(np.vstack([self._active, self._most_broken(result.x)]), axis=0)
            if len(grown) == len(self._active):
                return result.x  # type: ignore[no-any-return]
            self._active = grown
        raise SeparationError(
            "The outcome is almost perfectly predicted, and the check for separation did not "
            "finish. Fit with a penalty (alpha=) or with fewer terms."
        )

    def _most_broken(self, direction: Floats) -> Floats:
        count = 4 * len(direction) + 50

        def worst(rows: Floats) -> Floats:
            margins = rows @ direction
            broken = np.flatnonzero(margins < -0.1 * LEAST_MARGIN)
            # Equal rows have equal margins, and one of them is enough.
            return rows[broken[np.unique(margins[broken], return_index=True)[1][:count]]]

        return self.rows.reduce(worst, lambda a, b: worst(np.vstack([a, b])))

    def _sum_of_unmoved(self, found: Floats) -> Floats:
        return np.asarray(self.rows.sum(lambda a: a[a @ found <= LEAST_MARGIN].sum(axis=0)))

    def _moves_more(self, found: Floats, direction: Floats) -> bool:
        def on_rows(rows: Floats) -> int:
            before, after = rows @ found, rows @ (found + direction)
            return int((after > LEAST_MARGIN).sum() - (before > LEAST_MARGIN).sum())

        return self.rows.sum(on_rows) > 0
