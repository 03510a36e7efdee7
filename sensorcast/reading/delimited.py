"""From delimited text to cells. The top of the file decides how pandas reads all of it."""

import csv
import io
import re
from itertools import islice

import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.header import DATE, GAP, NUMBER, TEXT, Header, find_header, kind, probed
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import listing, name_key, suggests_id
from sensorcast.reading.numbers import GAPS, Spellings
from sensorcast.reading.reading import Cells, Reading

TOP_ROWS = 200  # in which the names must stand
_SAMPLED_CELLS = 4000  # that hint at the decimal mark
_GAP_SPELLINGS = sorted({spelt for gap in GAPS for spelt in (gap, gap.upper(), gap.title())} | {"NaN"})


def read_delimited(content: bytes, reading: Reading, delimiter: str | None = None) -> Cells:
    """`content` is UTF-8."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), TOP_ROWS))
    delimiter = delimiter or _delimiter(lines)
    rows, starts = _split(lines, delimiter)
    header = find_header(rows)
    if header is None:
        raise UserError("The file has no rows of data: no line near its top holds a time or a number.")
    if header.skipped:
        reading.notes.append(f"Skipped above the data: {listing([line[:40] for line in header.skipped], 3)}.")
    body = rows[header.first :]
    names = _names(header, body, starts[header.first :], reading)
    check_shape(0, len(names) - 1)

    verbatim = _verbatim(names, body, reading)
    cells = (cell for row in body for at, cell in enumerate(row) if at not in verbatim)
    sample = Spellings.of(list(islice(cells, _SAMPLED_CELLS)))
    mark = reading.options.decimal or sample.proven_mark()
    if not mark and delimiter != "," and sample.doubtful.any():
        verbatim = set(range(len(names)))  # the whole file must decide what 1.234 means
    gaps = _GAP_SPELLINGS + list(reading.options.missing)
    stream = io.BytesIO(content)
    stream.seek(len("".join(lines[: starts[header.first]]).encode()))
    try:
        frame = pd.read_csv(
            stream,
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            names=range(len(names)),
            dtype=dict.fromkeys(verbatim, "string[pyarrow]"),
            decimal="." if delimiter == "," else mark or ("," if delimiter == ";" else "."),
            keep_default_na=False,
            na_values={at: [""] if at in verbatim else gaps for at in range(len(names))},
            skipinitialspace=True,
            skip_blank_lines=len(names) > 1,  # with one column, a blank line is a gap
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        line = re.search(r"fields in line (\d+)", str(error))
        if line:
            raise _too_many_cells(int(line[1]) + starts[header.first]) from error
        raise UserError(f"The file is not a whole table; look for an unclosed quote. {error}") from error
    end = len(frame)
    while end and frame.iloc[end - 1].isna().all():
        end -= 1
    return Cells(frame.iloc[:end], names, delimiter, mark)


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line on which each starts."""
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    lines = [line.replace("\0", "") for line in lines]  # loggers pad names with it, and Python 3.10's csv refuses it
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    return rows, starts


def _delimiter(lines: list[str]) -> str:
    """The one that leaves the largest share of numbers and dates. `csv.Sniffer` is misled by titles and by 1,5."""
    filled = [line[:2000] for line in lines if line.strip()]
    if filled and "," not in filled[0] and all(kind(line) in (NUMBER, GAP) for line in filled[1:]):
        return ";"  # a single column, whose commas are within numbers

    def merit(delimiter: str) -> float:
        rows = [row for row in _split(filled[-20:], delimiter)[0] if len(row) > 1]
        kinds = [each for row in rows for each in probed(row) if each != GAP]
        return len(rows) * (kinds.count(NUMBER) + kinds.count(DATE)) / max(len(kinds), 1)

    best = max("\t;|,", key=merit)
    return best if merit(best) or not merit(" ") else " "


def _names(header: Header, body: list[list[str]], starts: list[int], reading: Reading) -> list[str]:
    width = max(map(len, body))
    if header.names is None:
        reading.notes.append("The table has no header, so its columns are named by number, from 0.")
        return [str(at) for at in range(width)]
    for row, start in zip(body, starts, strict=False):
        if any(kind(cell) != GAP for cell in row[len(header.names) :]) and NUMBER in probed(row):
            raise _too_many_cells(start + 1)
    return header.names + [""] * (width - len(header.names))


def _too_many_cells(line: int) -> UserError:
    return UserError(
        f"Line {line} has more cells than the table has columns. "
        "Quote cells that hold the delimiter, such as numbers with a decimal comma."
    )


def _verbatim(names: list[str], body: list[list[str]], reading: Reading) -> set[int]:
    """Columns to keep as written, since pandas would make 7 of the id 007, and a gap of the region NA."""
    chosen = reading.options.series_column or reading.hints.series_column or ""
    keys = {name_key(part) for part in (chosen, *chosen.split("+"))} - {""}
    found = {at for at, name in enumerate(names) if name_key(name) in keys or suggests_id(name)}
    found |= {at for row in body[:2] for at, cell in enumerate(row) if kind(cell) in (TEXT, DATE)}
    return found | {at for row in body for at, cell in enumerate(row) if cell[:1] == "0" and cell[1:2].isdecimal()}
