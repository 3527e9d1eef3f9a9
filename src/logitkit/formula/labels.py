"""When two labels are the same label. `label_key` is the rule that every scorer follows."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import repeat

from logitkit.tables.reading import option
from logitkit.words import listed

#: In each pair the second word is the event.
PAIRS = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("negative", "positive"),
    ("absent", "present"),
    ("control", "case"),
    ("benign", "malignant"),
)
#: The pairs with a label that is too short to be known for a word.
_SHORT_PAIRS = ({"no", "yes"}, {"n", "y"}, {"f", "t"}, {"f", "m"})
#: More labels than this are not searched for a known pair.
_MOST_PAIRED = 64
#: Fewer different letters may be a code in which case matters, such as the genotypes AA and Aa.
_LETTERS_OF_A_WORD = 3

HOW_TO_KEEP_APART = f"To keep them apart, use {option('case', 'keep')}."

#: Full-width and half-width characters, each to its ordinary form.
ORDINARY_WIDTH = {
    code: chr(int(parts[1], 16))
    for code in (0x3000, *range(0xFF01, 0xFFEF))
    if (parts := unicodedata.decomposition(chr(code)).split())
}


class Folding(IntEnum):
    """The differences between labels that a column ignores.

    Models of format 1 hold False or True in its place, which equal `NONE` and `CASE`.
    """

    NONE = 0
    #: Case, and nothing else.
    CASE = 1
    #: Width, a final full stop, and the case of words.
    WORDS = 2
    #: Width, a final full stop, and the case of every label.
    ALL = 3


def label_key(label: str, folding: Folding) -> str:
    """What all the spellings of a label share. The label is already trimmed and composed."""
    if folding < Folding.WORDS:
        return label.casefold() if folding else label
    if not label.isascii():
        label = unicodedata.normalize("NFC", label.translate(ORDINARY_WIDTH))
    label = label.removesuffix(".")
    caseless = label.casefold()
    return caseless if caseless == label or folding == Folding.ALL or is_word(label) else label


def is_word(label: str) -> bool:
    return len(set(filter(str.isalpha, label.casefold()))) >= _LETTERS_OF_A_WORD


def label_keys(labels: Collection[str], folding: Folding) -> Iterable[str]:
    """Each label's key; quickly for plain ASCII, since identifiers can be very many."""
    text = "\n".join(labels) + "\n"
    if text.isascii() and ".\n" not in text:
        if text == text.lower():
            return labels
        if folding == Folding.ALL:
            return map(str.lower, labels)
    return map(label_key, labels, repeat(folding))


def keys_of(labels: Collection[str], folding: Folding) -> set[str]:
    return set(label_keys(labels, folding))


def all_differ(labels: Collection[str]) -> bool:
    """Whether distinct labels stay distinct under every folding."""
    keys = label_keys(labels, Folding.ALL)
    return keys is labels or len(set(keys)) == len(labels)


def is_yes_no(labels: Collection[str]) -> bool:
    """Whether the labels are, in any spelling, words of one known pair."""
    if len(labels) > _MOST_PAIRED:
        return False
    words = keys_of(labels, Folding.ALL)
    return any(words <= set(pair) for pair in PAIRS)


def column_folding(labels: Collection[str], keep_case: bool) -> Folding:
    """Short labels match in any case where they make a known pair, beside any longer words."""
    if keep_case:
        return Folding.NONE
    if len(labels) > _MOST_PAIRED:
        return Folding.WORDS
    keys = keys_of(labels, Folding.ALL)
    short = {key for key in keys if not is_word(key)}
    paired = is_yes_no(labels) or any(short <= pair <= keys for pair in _SHORT_PAIRS)
    return Folding.ALL if paired else Folding.WORDS


def outcome_folding(labels: Collection[str], keep_case: bool, binary: bool = True) -> Folding:
    """An outcome also ignores case where that merges nothing, or leaves it two classes."""
    folding = column_folding(labels, keep_case)
    if folding != Folding.WORDS:
        return folding
    n_caseless = len(keys_of(labels, Folding.ALL))
    harmless = n_caseless == len(keys_of(labels, folding))
    return Folding.ALL if harmless or (binary and n_caseless == 2) else folding


def spelling_notices(name: str, level_of: Mapping[str, str]) -> list[str]:
    """Say which labels were taken for another, given the level of each that is not its own."""
    if not level_of:
        return []
    pairs = listed((f"{label!r} as {level!r}" for label, level in sorted(level_of.items())), most=5)
    return [f"In {name!r}, spellings of one label are read alike: {pairs}. {HOW_TO_KEEP_APART}"]


def case_notices(name: str, levels: Sequence[str]) -> list[str]:
    """Point out short labels that stay apart although they differ only in case."""
    if all_differ(levels):
        return []
    first: dict[str, str] = {}
    for level in levels:
        if (other := first.setdefault(level.casefold(), level)) != level:
            return [
                f"{name!r} has labels that differ only in case, such as {other!r} and {level!r}. "
                "They are kept apart; if they mean the same, spell them the same."
            ]
    return []
