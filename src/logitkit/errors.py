"""Every error that logitkit raises on purpose. A message names the cause and what to do."""

from collections.abc import Iterable


class LogitkitError(ValueError):
    """The input or the request cannot be used."""


class DataError(LogitkitError):
    """A file, table or array cannot be read or holds an unusable value."""


class FormulaError(LogitkitError):
    """A formula is malformed, unsafe or too large."""


class OutcomeError(DataError):
    """The outcome does not say which value is the event, or has only one value."""


class OptionError(LogitkitError):
    """An option has a bad value, or two options do not go together."""


class ConvergenceError(LogitkitError):
    """The solver stopped before it reached the optimum."""


class SeparationError(LogitkitError):
    """The outcome is perfectly predicted, and the chosen remedy has nothing to report."""


class ModelFileError(LogitkitError):
    """A saved model is damaged or comes from a newer release."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest choice; empty if none is close."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
