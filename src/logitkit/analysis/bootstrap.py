"""`evaluate(bootstrap=)`: refitting the model to resamples of its rows."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.analysis.judging import Judging, is_sampled, scored
from logitkit.arrays import Floats
from logitkit.errors import ConvergenceError, DataError, LogitkitError, OptionError
from logitkit.evaluate import optimism
from logitkit.evaluate.evaluation import Evaluation
from logitkit.evaluate.scores import ON_TRAINING_ROWS
from logitkit.evaluate.totals import joined
from logitkit.feedback import notify, progress
from logitkit.fitting.refit import Refit, Refitter, Shares, all_rows, units
from logitkit.fitting.resamples import resampler, with_copies_together


def corrected_for_optimism(
    judging: Judging, apparent: Evaluation, resamples: int, seed: int, unseen: str
) -> Evaluation:
    """The fit must hold its training rows, on which it has the `apparent` scores."""
    fit, rows = judging.fit, judging.rows
    options = replace(fit.options, sampling=is_sampled(fit, rows), seed=seed)
    figures, failures = [], Counter[str]()
    with progress("Resampling", resamples) as advance:
        drawn_by, refitter = units(rows), Refitter.of(fit)
        resample = resampler(drawn_by, seed, frequencies=not options.sampling)
        for number in range(resamples):
            shares = resample(number)
            own = with_copies_together(options, drawn_by, len(fit.classes), rows.n_read, number)
            try:
                figures.append(_on_both(refitter.refit(own, shares), shares, unseen))
            except OptionError:
                raise
            except LogitkitError as error:
                failures[str(error)] += 1
                if failures.total() > resamples / 2:
                    kind = ConvergenceError if isinstance(error, ConvergenceError) else DataError
                    raise kind(
                        "The bootstrap cannot fit the model to most resamples. "
                        f"{failures.most_common(1)[0][0]}"
                    ) from error
            advance(1)
    scores = optimism.corrected(apparent, *np.swapaxes(figures, 0, 1))
    scores.notes[scores.notes.index(ON_TRAINING_ROWS)] = (
        "Scores marked * are corrected for optimism. The others, and the tables and curves, are "
        "those of the rows that the model was fitted on, which flatter it."
    )
    if failures:
        scores.notes.append(
            f"{failures.total():,} of the {resamples:,} resamples could not be fitted and are left "
            f"out, which may understate the optimism. {failures.most_common(1)[0][0]}"
        )
        notify(scores.notes[-1])
    return scores


def _on_both(found: Refit, shares: Shares, unseen: str) -> tuple[Floats, Floats]:
    """A refit's figures on its resample, and on all the rows."""
    classes, score = found.estimate.family.classes, partial(scored, found.estimate)
    blocks, same_rows = found.rows.blocks, found.encoding is None and not found.estimate.dependences
    if classes == 2 and blocks.in_memory and same_rows:
        parts, drawn = zip(*blocks.map(lambda block: (score(block), shares(block))), strict=True)
        return optimism.both_figures(joined(parts), np.concatenate(drawn))
    own, whole = found.blocks(shares).derive(score), found.blocks(all_rows, unseen).derive(score)
    return optimism.figures(own, classes), optimism.figures(whole, classes)
