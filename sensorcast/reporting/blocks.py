"""What a page is made of. Every string is plain text, which the template escapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from sensorcast.reporting.canvas import Chart


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]  # empty for a list of facts
    body: Sequence[Sequence[str]]
    numeric: bool = True
    folded: bool = False  # closed until it is clicked
    aside: int = 0  # this many last rows are set apart from the others


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


Block = Chart | Table | Note


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    synthetic: bool
    sections: Sequence[Section]
    headlines: Sequence[tuple[str, ...]] = ()  # a label, a figure, and any remarks to stand under it
