"""Making a self-contained page: templates that escape everything, and charts as embedded SVG."""

from __future__ import annotations

import base64
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from logitkit.atomic import atomic_write
from logitkit.report import style
from logitkit.version import __version__
from logitkit.words import printable

#: Half a page wide, or the whole of a phone.
SIZE = (4.9, 3.6)
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "logitkit",  # the same model gives the same bytes
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.hinting": "none",  # measured as the browser will draw it
    "axes.titley": 1.0,  # or each title would measure the axes' text again to find its place
    "font.size": 9.5,
    "text.color": style.INK,
    "axes.labelcolor": style.INK,
}
#: matplotlib's settings belong to the whole process.
_drawing = threading.Lock()


class Chart(NamedTuple):
    source: str
    width: float
    height: float
    #: Where the axes lie in the picture, for drawing over it: the data's x at the left and right
    #: edges and y at the bottom and top, then those edges in the picture.
    frame: list[float]


class Plate(NamedTuple):
    chart: Chart
    title: str
    caption: str


def chart(draw: Callable[..., Any], size: tuple[float, float] | None = None) -> Chart:
    """Call `draw(ax=...)` on a figure that pyplot knows nothing of.

    Without a size, in inches, it has the usual one and grows to hold its text.
    """
    with _house_style():
        figure, out = Figure(size or SIZE, dpi=72, layout="constrained"), io.BytesIO()
        FigureCanvasAgg(figure)  # one renderer, which measures each text once
        ax: Axes = style.axes(figure.add_subplot())
        draw(ax=ax)
        if size is None:
            figure.set_figheight(style.height_needed(ax, SIZE[1]))
        # Left to savefig, the layout would take a whole drawing of its own.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(
            out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    width, height, box = figure.bbox.width, figure.bbox.height, ax.get_position()
    edges = [box.x0 * width, box.x1 * width, (1 - box.y0) * height, (1 - box.y1) * height]
    source = "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()
    return Chart(source, width, height, [*ax.get_xlim(), *ax.get_ylim(), *edges])


@contextmanager
def _house_style() -> Iterator[None]:
    with _drawing, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("logitkit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["naming_columns"] = _naming_columns
    return environment


def _naming_columns(rows: list[list[str]]) -> int:
    """How many of a table's first columns it takes to tell its rows apart. They never scroll."""
    enough = (n for n in (1, 2, 3) if len({tuple(row[:n]) for row in rows}) == len(rows))
    return next(enough, 1)


def write_page(template: str, path: str | os.PathLike[str], **content: Any) -> None:
    page = _templates().get_template(template).render(version=__version__, **content)
    with atomic_write(path) as file:
        file.write(page.encode())
