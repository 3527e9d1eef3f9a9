"""A table of plain text as Markdown, HTML, LaTeX, CSV or Word, in which the text stays text."""

import csv
import html
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeAlias

from logitkit.errors import OptionError
from logitkit.words import printable


@dataclass
class TextTable:
    header: list[str]
    rows: list[list[str]]
    #: How many of the first columns hold names. The others hold figures.
    names: int
    notes: list[str]

    def cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        """The header and the rows, without the names that repeat the row above."""
        lines = [self.header]
        for above, row in zip([[], *self.rows], self.rows, strict=False):
            repeated = [
                k < self.names - 1 and row[: k + 1] == above[: k + 1] for k in range(len(row))
            ]
            lines.append(["" if same else cell for same, cell in zip(repeated, row, strict=True)])
        return [[escape(printable(cell)) for cell in line] for line in lines]


def _markdown(table: TextTable) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", text)
        return re.sub(r"<(?!\d[\d.]*$)", "&lt;", text.replace("&", "&amp;"))

    lines = table.cells(escape)
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    left = [k < table.names for k in range(len(widths))]
    lines.insert(1, ["-" * w if left[k] else "-" * (w - 1) + ":" for k, w in enumerate(widths)])
    padded = [
        [
            c.ljust(w) if is_left else c.rjust(w)
            for c, w, is_left in zip(line, widths, left, strict=True)
        ]
        for line in lines
    ]
    body = "\n".join(f"| {' | '.join(line)} |" for line in padded)
    return "\n\n".join([body, *(escape(printable(note)) for note in table.notes)]) + "\n"


def _html(table: TextTable) -> str:
    def escape(text: str) -> str:  # a fragment cannot declare its encoding
        return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()

    def line(cells: list[str], tag: str) -> str:
        sides = ["left"] * table.names + ["right"] * (len(cells) - table.names)
        pairs = zip(sides, cells, strict=True)
        tags = (f'<{tag} style="text-align:{s};padding:2px 8px">{c}</{tag}>' for s, c in pairs)
        return f"<tr>{''.join(tags)}</tr>"

    header, *rows = table.cells(escape)
    notes = "<br>".join(escape(printable(note)) for note in table.notes)
    rules = "border-top:1px solid;border-bottom:1px solid"
    return "\n".join(
        [
            '<table style="border-collapse:collapse">',
            f'<thead style="{rules}">{line(header, "th")}</thead>',
            f'<tbody style="{rules}">',
            *(line(row, "td") for row in rows),
            "</tbody>",
            f'<tfoot><tr><td colspan="{len(header)}"><small>{notes}</small></td></tr></tfoot>',
            "</table>\n",
        ]
    )


_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: f"${c}$" for c in "<>|"}
    | {c: f"{{{c}}}" for c in "[]*"}  # after a line break these would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"×": r"$\times$", "∞": r"$\infty$", "†": r"\dag{}", "≤": r"$\leq$", "≥": r"$\geq$"}
)


def _latex(table: TextTable) -> str:
    header, *rows = (
        " & ".join(line) + r" \\" for line in table.cells(lambda t: t.translate(_LATEX))
    )
    columns = "l" * table.names + "r" * (len(table.header) - table.names)
    notes = printable(" ".join(table.notes)).translate(_LATEX)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", "", rf"{{\footnotesize {notes}\par}}", ""])


def _csv(table: TextTable) -> str:
    from logitkit.tables.write import as_plain_text

    out = io.StringIO()
    rows = [[as_plain_text(cell) for cell in row] for row in (table.header, *table.rows)]
    counts = table.names  # a spreadsheet would take 6/8 for a date
    for row in rows[1:]:
        row[counts] = row[counts].replace("/", " of ")
    csv.writer(out, lineterminator="\n").writerows(rows)
    return out.getvalue()


def _docx(table: TextTable) -> bytes:
    from logitkit.report.word import document

    return document(table.cells(str), table.names, list(map(printable, table.notes)))


Writer: TypeAlias = Callable[[TextTable], str | bytes]
_WRITERS: dict[str, Writer] = {
    "markdown": _markdown, "html": _html, "latex": _latex, "csv": _csv, "docx": _docx,
}  # fmt: skip
_ENDINGS = {
    ".md": "markdown", ".html": "html", ".htm": "html", ".tex": "latex", ".csv": "csv",
    ".docx": "docx",
}  # fmt: skip


def writer(format: str | None, path: str | os.PathLike[str] | None) -> Writer | None:
    """For the format given or else for the path's ending; None if there is neither."""
    if format is None and path is not None:
        format = _ENDINGS.get(os.path.splitext(path)[1].lower())
        if format is None:
            raise OptionError(
                f"The table's file must end in {', '.join(_ENDINGS)}: not {str(path)!r}."
            )
    if format is not None and format not in _WRITERS:
        raise OptionError(f"format must be {' or '.join(map(repr, _WRITERS))}, not {format!r}.")
    if format == "docx" and find_spec("docx") is None:
        raise OptionError("A Word file needs python-docx: pip install 'logitkit[docx]'.")
    return None if format is None else _WRITERS[format]
