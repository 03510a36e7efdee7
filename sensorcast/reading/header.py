"""Finding the names and the first row of data among the top rows of a sheet."""

import re
from collections import Counter
from dataclasses import dataclass

from sensorcast.errors import UserError
from sensorcast.reading.dates import is_date
from sensorcast.reading.names import JOIN, suggests_time, tidy
from sensorcast.reading.numbers import GAPS

GAP, NUMBER, DATE, TEXT = "gap", "number", "date", "text"
PROBED = 24  # columns that are looked at; a table's shape shows in its first few

_MOST_DETAILS = 3  # lines above the names that may look like data
_NUMBER = re.compile(r"[-+(\u2212$€£]{0,2}[.,]?\d(?:[\d.,']|[ \xa0\u202f]\d{3})*(?:[eE][-+]?\d+)?[-)]? ?[%€]?")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/²³].*|[kmµg]?(wh?|v|a|g|m|l|s|hz|pa|bar)|hpa|deg ?[cf]|utc|units?|text|eur|usd", re.IGNORECASE
)


class NoTableError(UserError):
    """A file holds no table at all, so in a folder it is passed over."""


@dataclass(frozen=True)
class Header:
    names: list[str] | None
    first: int  # the first row of data
    skipped: list[str]  # what else stands above it
    dated: bool


def kind(cell: str) -> str:
    cell = cell.strip()
    if cell.lower() in GAPS:
        return GAP
    if _NUMBER.fullmatch(cell) and not (cell.count(".") == 2 and is_date(cell)):
        return NUMBER
    return DATE if is_date(cell) else TEXT


def probed(row: list[str]) -> list[str]:
    """The kinds of a row's first cells, and of its last, where some writers put the time."""
    kinds = [kind(cell) for cell in (row if len(row) <= PROBED else [*row[: PROBED - 1], row[-1]])]
    return kinds + [GAP] * (PROBED - len(kinds))


def find_header(rows: list[list[str]], has_names: bool | None = None) -> Header | None:
    """The header of a sheet whose top is `rows`, or None if no row holds data.

    With `has_names`, the first row of the table's width holds the names, or the first data, whatever is in it.
    """
    filled = [number for number, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if has_names is not None:
        return _stated_header(rows, filled, has_names)
    kinds = [probed(rows[number]) for number in filled]
    dates = [column.count(DATE) for column in zip(*kinds, strict=True)]
    numbers = [column.count(NUMBER) for column in zip(*kinds, strict=True)]
    if not any(dates + numbers):
        return None
    if kinds[0].count(DATE) > 3 and max(dates) == 1:
        raise UserError("The times run along the top row. Turn the table, so that each time has a row.")
    dated = 2 * max(dates) >= max(numbers)
    valued = [at for at in range(PROBED) if 2 * (dates[at] + numbers[at]) >= max(dates + numbers)]
    key = dates.index(max(dates)) if dated else valued[0]  # the column that shows which rows are data

    def holds_data(row: list[str]) -> bool:
        return row[key] == DATE if dated else row[key] != TEXT and any(row[at] == NUMBER for at in valued)

    data = [at for at, row in enumerate(kinds) if holds_data(row)]
    if not data:
        return None
    start = data[0]
    # A few lines of export details can look like data, but then a fuller row of names is still to come.
    named = next((at for at, row in enumerate(kinds[: data[-1]]) if all(row[one] == TEXT for one in valued)), 0)
    fuller = kinds[named].count(GAP) < kinds[start].count(GAP)
    if len(valued) > 1 and fuller and sum(at < named for at in data) <= _MOST_DETAILS:
        start = next(at for at in data if at >= named)
    above = [rows[number] for number in filled[:start]]
    body = [rows[number] for number in filled[start:]]
    if not above and not dated and len(body) > 1 and _numbers_are_names(body):
        return Header([tidy(cell) for cell in body[0]], filled[1], [], dated)
    names, used = _names(above, key if key < PROBED - 1 else _usual_width(body) - 1, body[0])
    skipped = [tidy(" ".join(row)) for row in above if row not in used]
    return Header(names, filled[start], skipped, dated)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _stated_header(rows: list[list[str]], filled: list[int], has_names: bool) -> Header | None:
    width = _usual_width([rows[number] for number in filled] or [[]])
    full = [number for number in filled if len(rows[number]) >= width]
    if not has_names:
        return Header(None, full[0], [], dated=False) if full else None
    return Header([tidy(cell) for cell in rows[full[0]]], full[1], [], dated=False) if len(full) > 1 else None


def _numbers_are_names(rows: list[list[str]]) -> bool:
    """Whether a top row of whole numbers holds sensor ids or pandas' column numbers."""
    top = [cell.strip() for cell in rows[0]]
    ids = top[1:] if not top[0] else top
    if len(ids) < 2 or len(set(ids)) < len(ids) or not all(cell.isdecimal() for cell in ids):
        return False
    below = list(zip(*rows[1:], strict=False))[len(top) - len(ids) :]
    counted = [int(cell) for cell in ids] == list(range(len(ids)))
    return counted or all(any("." in cell for cell in column) for column in below)


def _names(above: list[list[str]], key: int, first: list[str]) -> tuple[list[str] | None, list[list[str]]]:
    """The names, and the rows they came from. Titles, group names and units fill fewer cells, or repeat."""
    width = max(at for at, cell in enumerate(first) if cell.strip()) + 1

    def merit(at: int) -> tuple[bool, bool, int, int, int]:
        """Best is a row that names the times, reaches the last column, has many names and few units, and is low."""
        cells = [cell.strip() for cell in above[at][: len(first)]]
        distinct = set(cells) - {""}
        fits = len(distinct) > 1 and len(cells) >= max(width, key + 1) and not any(above[at][len(first) :])
        timed = fits and suggests_time(cells[key]) and not _UNIT.fullmatch(cells[key])
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
        return timed, any(cells[width - 1 :]), len(distinct), -units, at

    best = max(range(len(above)), key=merit, default=None)
    if best is None or (merit(best)[2] < 2 and sum(bool(cell.strip()) for cell in first) > 2):
        return None, []
    names = [tidy(cell) for cell in above[best]]
    repeats = {name for name, times in Counter(names).items() if name and times > 1}
    if not repeats or not best:
        return names, [above[best]]
    group = ""
    for at, cell in enumerate((above[best - 1] + [""] * len(names))[: len(names)]):
        group = tidy(cell) or group  # a merged cell is written once, at its left end
        if group and names[at] and at != key:
            names[at] = group + JOIN + names[at]
    return names, above[best - 1 : best + 1]
