"""Fonts for users' text. matplotlib falls back only on the fonts that it is told of."""

from contextlib import suppress
from functools import lru_cache

import matplotlib
from matplotlib import font_manager


def families_for(text: str) -> list[str]:
    """The usual families, then installed ones that have the letters which those lack."""
    return [*matplotlib.rcParams["font.family"], *fallbacks_for(text)]


def fallbacks_for(text: str) -> list[str]:
    if text.isascii():
        return []
    usual = font_manager.findfont(font_manager.FontProperties())
    return _further_families(str(usual), frozenset(text) - {"\n"})


@lru_cache(maxsize=16)
def _further_families(usual: str, letters: frozenset[str]) -> list[str]:
    lacking, found = _lacking(usual, letters), []
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    # A Last Resort font claims every letter, and draws each as a box.
    files = {font.name: font.fname for font in upright if "Resort" not in font.name}
    for name in sorted(files, key=lambda name: ("Sans" not in name and "Gothic" not in name, name)):
        if not lacking:
            break
        with suppress(OSError, RuntimeError):  # removed or damaged since matplotlib listed it
            if (still := _lacking(files[name], lacking)) != lacking:
                found.append(name)
                lacking = still
    return found


def _lacking(file: str, letters: frozenset[str]) -> frozenset[str]:
    has = font_manager.get_font(file).get_char_index
    return frozenset(letter for letter in letters if not has(ord(letter)))
