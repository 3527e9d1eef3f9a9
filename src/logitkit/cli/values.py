"""How the words after a flag become the library's values."""

import argparse
from typing import Any

_FIRTH: dict[str, bool | str] = {"true": True, "false": False, "flic": "flic"}
_STANDARDIZE: dict[str, bool | str] = {
    "true": True,
    "all": True,
    "none": False,
    "numeric": "numeric",
}


def standardize(text: str) -> bool | str:
    if text.lower() not in _STANDARDIZE:
        raise argparse.ArgumentTypeError(f"write numeric, all or none, not {text!r}")
    return _STANDARDIZE[text.lower()]


def firth(text: str) -> bool | str:
    return _FIRTH.get(text.lower(), text)


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def folds(text: str) -> int | str:
    if text.lower().startswith("time:"):
        return text.lower()
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write a number of folds or time:K, not {text!r}"
        ) from None


def by_term(text: str) -> tuple[str, float]:
    term, _, value = text.rpartition("=")
    if not term or isinstance(number := number_or_word(value), str):
        raise argparse.ArgumentTypeError(f"write TERM=NUMBER, not {text!r}")
    return term.strip(), number


def label(text: str) -> tuple[str, str]:
    name, _, shown = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"write NAME=TEXT, not {text!r}")
    return name.strip(), shown.strip()


def bounds(text: str) -> tuple[str, tuple[float | None, ...]]:
    term, _, limits = text.rpartition("=")
    try:
        low, high = (float(limit) if limit.strip() else None for limit in limits.split(":"))
    except ValueError:
        term = ""
    if not term:
        raise argparse.ArgumentTypeError(f"write TERM=LOW:HIGH, such as age=0:, not {text!r}")
    return term.strip(), (low, high)


def with_bare_value(word: str, following: str) -> str:
    """A flag whose value is optional must not take the formula for it."""
    values = {"--firth": _FIRTH, "--standardize": _STANDARDIZE}.get(word)
    return f"{word}=true" if values and following.lower() not in values else word


class ClassOrder(argparse.Action):
    """Alone it is True. Classes come one after another, or in one word with commas between."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        classes = values[0].split(",") if len(values) == 1 else values
        setattr(namespace, self.dest, [name.strip() for name in classes] or True)


class OneOrMore(argparse.Action):
    """Keeps a value as it is, or a list if the flag is repeated."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        if (earlier := getattr(namespace, self.dest)) is not None:
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(namespace, self.dest, value)
