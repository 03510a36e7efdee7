"""What all figures share: their style, grid of panels, legend and way of being saved."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from sensorcast.reporting.labels import FONT, font_with

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK = "#1f2933"
GREY = "#7b8794"
RAMP = "viridis"
MARKERS = "osD^vPX"
DASHES = ("-", "--", ":", "-.")
WIDTH = 11.0  # inches
LEGEND_LETTERS = 130  # that fit in that width
MOST_MARKERS = 24  # on a line
MOST_PANELS = 12
MAKER = "sensorcast report"  # signs every page and picture, so that a later one may replace it
SIGNATURES: dict[str, dict[str, Any]] = {  # by format, the arguments of `savefig` that write it
    "png": {"metadata": {"Software": MAKER}},
    **{kind: {"metadata": {"Creator": MAKER}} for kind in ("svg", "pdf")},
    **{kind: {"pil_kwargs": {"comment": MAKER}} for kind in ("jpg", "jpeg")},
    "webp": {"pil_kwargs": {"xmp": MAKER.encode()}},
}

STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a name such as $x^$ is text
    "font.family": FONT,
    "font.size": 9.5,
    "text.color": INK,
    "figure.titlesize": 12,
    "figure.titleweight": "bold",
    "figure.labelsize": 9.5,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebee",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@dataclass(frozen=True)
class Chart:
    name: str  # of its PNG file
    figure: Figure
    caption: str


def styled() -> AbstractContextManager[None]:
    """Figures are made and saved inside this, whatever the user's own Matplotlib settings are."""
    return style.context(STYLE, after_reset=True)


def panels(title: str, count: int = 1, columns: int = 3, height: float = 2.8) -> tuple[Figure, list[Axes]]:
    """A figure called `title` of `count` panels in `columns` columns, each about `height` inches tall."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, rows * height + 0.8), layout="constrained")
    figure.suptitle(title, x=0.005, ha="left")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def line_style(number: int, points: int) -> dict[str, Any]:
    """The look of the `number`th line. Markers and dashes differ too, so that colour is never the only clue."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": DASHES[number // len(COLOURS) % len(DASHES)],
        "markevery": max(1, math.ceil(points / MOST_MARKERS)),
    }


def legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """One legend under all panels. Labels are passed apart from their lines, or one starting with _ would be hidden."""
    handles = {label: handle for handle, label in entries}
    if not handles:
        return
    widths = [len(label) + 9 for label in handles]  # in letters, with the handle
    columns = len(handles) if sum(widths) <= LEGEND_LETTERS else LEGEND_LETTERS // max(widths)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(handles) / columns))
    drawn = figure.legend(list(handles.values()), ["-"] * len(handles), loc="outside lower center", ncols=columns)
    for text, label in zip(drawn.get_texts(), handles, strict=True):
        text.set_text(label)


def say(axes: Axes, words: str) -> None:
    """Put `words` in `axes`, which has nothing to draw."""
    axes.text(0.5, 0.5, words, transform=axes.transAxes, ha="center", va="center", color=GREY)


def render(figure: Figure, kind: str = "png") -> bytes:
    """`figure` as a signed file of the format `kind`."""
    for text in figure.findobj(Text):
        others = {font_with(letter) or FONT for letter in text.get_text() if letter.isprintable()} - {FONT}
        if others:
            text.set_fontfamily([FONT, *sorted(others)])
    image = io.BytesIO()
    figure.savefig(image, format=kind, **SIGNATURES[kind])
    return image.getvalue()
