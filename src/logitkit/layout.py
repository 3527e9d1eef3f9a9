"""Facts, tables and notes, laid out for a terminal and for a notebook."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logitkit.words import printable

_WIDTH = 100


class Summary(str):
    """Text that prints as itself at a prompt, and as a table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


@dataclass
class Sections:
    """A summary's content, in plain strings that are not yet escaped for anything."""

    warnings: list[str]
    facts: list[tuple[str, str]]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


class Grid(NamedTuple):
    """A table of plain strings, not yet escaped for anything."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines with the first column flush left and the others flush right."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]
    return [lines[0], "-" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]]


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        aligned = zip(["left"] + ["right"] * len(cells), map(html.escape, cells), strict=False)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:{a}">{c}</{tag}>' for a, c in aligned)
            + "</tr>"
        )

    head = f"<thead>{line(header, 'th')}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"


def render(parts: Sections) -> Summary:
    def wrapped(text: str, indent: int = 0) -> str:
        breaks = {"break_long_words": False, "break_on_hyphens": False}
        return textwrap.fill(printable(text), _WIDTH, subsequent_indent=" " * indent, **breaks)  # type: ignore[arg-type]

    pad = max((len(name) for name, _ in parts.facts), default=0) + 2
    blocks = [
        [wrapped(warning) for warning in parts.warnings],
        [wrapped(f"{name:<{pad}}{value}", pad) for name, value in parts.facts],
        text_table(parts.header, parts.rows) if parts.rows else [],
        [wrapped(note) for note in parts.notes],
    ]
    summary = Summary("\n\n".join("\n".join(lines) for lines in blocks if lines))
    summary.html = "".join(
        [
            *(f"<p><strong>{html.escape(warning)}</strong></p>" for warning in parts.warnings),
            *(f"<b>{html.escape(k)}:</b> {html.escape(v)}<br>" for k, v in parts.facts),
            html_table(parts.header, parts.rows) if parts.rows else "",
            *(f"<p>{html.escape(note)}</p>" for note in parts.notes),
        ]
    )
    return summary
