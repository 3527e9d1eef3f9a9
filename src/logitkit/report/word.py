"""A table as a Word document, with the three rules that journals have."""

import io
from collections.abc import Sequence

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Length, Pt
from docx.table import _Cell

from logitkit.report.style import width_of

_FONT, _SIZE, _MARGIN = "Times New Roman", Pt(9), Inches(1)
#: What a letter takes, and a cell's margins, with room to spare for a wider font in its place.
_LETTER, _PADDING = Pt(4.7), Pt(21)
#: Longer names go on to another line.
_MOST_LETTERS = 24


def document(lines: Sequence[Sequence[str]], names: int, notes: Sequence[str]) -> bytes:
    """`lines` are the header and the rows, whose first `names` cells are set flush left."""
    made = docx.Document()
    made.core_properties.author = made.core_properties.comments = ""
    normal = made.styles["Normal"]
    normal.font.name, normal.font.size = _FONT, _SIZE
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1.5)
    normal.paragraph_format.line_spacing = 1

    page, widths = made.sections[0], _widths(lines, names)
    page.left_margin = page.right_margin = _MARGIN
    assert page.page_width is not None
    if sum(widths) > page.page_width - 2 * _MARGIN:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    assert page.page_width is not None
    if (excess := sum(widths) - (page.page_width - 2 * _MARGIN)) > 0:  # names wrap, figures do not
        kept = max(1 - excess / sum(widths[:names]), 0.5)
        widths[:names] = [round(kept * width) for width in widths[:names]]

    table = made.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Length(width)
    for number, line in enumerate(lines):
        row, is_header = table.add_row(), number == 0
        # python-docx has no words for these two, nor for borders.
        row._tr.get_or_add_trPr().append(OxmlElement("w:cantSplit"))
        if is_header:
            row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        for place, (cell, text) in enumerate(zip(row.cells, line, strict=True)):
            (paragraph,) = cell.paragraphs
            paragraph.add_run(text).bold = is_header or None
            if place >= names:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if is_header or number == len(lines) - 1:
                _rule(cell, ["top", "bottom"] if is_header else ["bottom"])
    for note in notes:
        made.add_paragraph(note)
    out = io.BytesIO()
    made.save(out)
    return out.getvalue()


def _widths(lines: Sequence[Sequence[str]], names: int) -> list[int]:
    """Figures stay on one line. A heading may break between its words."""
    widths = []
    for place, (heading, *cells) in enumerate(zip(*lines, strict=True)):
        longest_word = max(map(len, heading.split())) + 1  # bold letters are wider
        letters = max(longest_word, *map(width_of, cells))
        widths.append(
            _PADDING + _LETTER * (min(letters, _MOST_LETTERS) if place < names else letters)
        )
    return widths


def _rule(cell: _Cell, sides: Sequence[str]) -> None:
    borders = OxmlElement("w:tcBorders")
    for side in sides:
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))
    cell._tc.get_or_add_tcPr().append(borders)
