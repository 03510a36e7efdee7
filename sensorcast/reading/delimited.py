"""From delimited text to a sheet. The top of the file decides how Arrow reads all of it."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading import limits
from sensorcast.reading.body import Body, Conversion, unclosed_quote
from sensorcast.reading.context import Reading
from sensorcast.reading.header import DATE, GAP, NUMBER, TEXT, Header, NoTableError, find_header, kind, probed
from sensorcast.reading.names import listing, name_key, suggests_id, tidy
from sensorcast.reading.numbers import GAPS, Spellings
from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.sheet import Sheet, arrow_to_pandas

TOP_ROWS = 200  # in which the names must stand

# What spreadsheets and loggers write. Offered more, the detector reads the few accents of a table as Cyrillic.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LONG_LINE = 10_000  # characters. A few such lines show as much as many short ones
_LONG_LINES_READ = 8
_SAMPLED_CELLS = 4000  # that hint at the decimal mark
_VERY_WIDE = 500  # columns
_GAP_SPELLINGS = sorted({spelt for gap in GAPS for spelt in (gap, gap.upper(), gap.title())} | {"NaN"})

NameTest = Callable[[str], bool]


def as_utf8(data: bytes, label: str, encoding: str | None = None, reading: Reading | None = None) -> bytes:
    """The one place where bytes become text. `label` names the file, and `encoding` is the user's, if any."""
    hint = reading.hints.encoding if reading else None
    candidates = ["utf_8", hint] if hint else _ENCODINGS
    try:
        text = data.decode(encoding) if encoding else _likeliest_text(data, candidates)
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {label} as {encoding}: {error}. Correct --encoding.") from error
    if text is None:
        raise UserError(f"{label} is not text in a usual encoding. Save it as UTF-8, or give --encoding.")
    found = encoding if isinstance(text, str) else text.encoding
    if found == "cp1252" and reading and not encoding:
        reading.note("Read the text as Windows-1252. If names look wrong, give --encoding.")
    return (data if found in ("utf_8", "utf-8") else str(text).encode()).removeprefix(BOM_UTF8)


def _likeliest_text(data: bytes, encodings: list[str]) -> Any:
    """The first of `encodings` that fits. Symbols such as ° look as messy to the detector as a wrong encoding does."""
    from charset_normalizer import from_bytes

    return min(
        from_bytes(data, cp_isolation=encodings, threshold=1), key=lambda match: match.encoding != "utf_8", default=None
    )


def read_delimited(
    data: bytes,
    label: str,
    *,
    options: ReadOptions = NO_OPTIONS,
    header: bool | None = None,
    wanted: NameTest | None = None,
    text: NameTest | None = None,
    delimiter: str | None = None,
    reading: Reading | None = None,
) -> Sheet:
    """Read the bytes of a text file.

    Args:
        data: The file's content, in any usual encoding.
        label: What messages call the file.
        options: What the user said about it.
        header: True if the first full row holds the names, False if no row does, and None to find out.
        wanted: Says by its name whether to read a column. By default all are read.
        text: Says by its name whether to keep a column as written. Dates, words and ids are kept so anyway.
        delimiter: The character between cells, if it is known. A space stands for any run of them.
        reading: The reading that this file is a part of, which takes the notes and replaces `options`.
    """
    reading = reading or Reading(options)
    content = as_utf8(data, label, reading.options.encoding, reading)
    return parse_text(content, label, reading, delimiter, header, wanted, text)


def parse_text(
    content: bytes,
    label: str,
    reading: Reading,
    delimiter: str | None = None,
    header: bool | None = None,
    wanted: NameTest | None = None,
    text: NameTest | None = None,
) -> Sheet:
    """As `read_delimited`, for `content` that is UTF-8 already."""
    lines = _top_lines(content, label)
    delimiter = delimiter or _delimiter(lines)
    rows, starts = _split(lines, delimiter, label)
    top = find_header(rows, header)
    if top is None:
        raise NoTableError(f"{label} has no rows of data: no line near its top holds a time or a number.")
    if top.skipped:
        reading.note(f"Skipped above the data: {listing([line[:40] for line in top.skipped], 3)}.")
    first_rows = rows[top.first :]
    names = _names(top, first_rows, reading)
    above = "".join(lines[: starts[top.first]]).encode()
    body = Body(content, len(above), starts[top.first] + 1, label, delimiter, names, len(top.names or names))

    verbatim = _verbatim(names, first_rows, reading) | {at for at, name in enumerate(names) if text and text(name)}
    other_cells = (cell for row in first_rows for at, cell in enumerate(row) if at not in verbatim)
    sample = list(islice(other_cells, _SAMPLED_CELLS))
    mark = _decimal_mark(sample, delimiter, reading)
    if mark is None:
        verbatim = set(range(len(names)))
    kept = [at for at, name in enumerate(names) if wanted is None or wanted(name)]
    fractions = {at for row in first_rows[:2] for at, cell in enumerate(row) if mark and mark in cell} - verbatim
    gaps = _gap_spellings(first_rows, len(names)) + reading.gap_words
    table, line_numbers = body.read(Conversion(kept, verbatim, fractions, gaps, mark or "."))
    kept_names = [names[at] for at in kept]
    sheet = Sheet(arrow_to_pandas(table), kept_names, [label], line_numbers, None, "line", delimiter, sample)
    return _without_blanks_and_headers(replace(sheet, options=reading.options, short_lines=body.short_lines))


def _top_lines(content: bytes, label: str) -> list[str]:
    stream = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    lines: list[str] = []
    long_lines = 0
    while len(lines) < TOP_ROWS and long_lines < _LONG_LINES_READ and (line := stream.readline(limits.MAX_LINE_BYTES)):
        lines.append(line)
        if len(line) == limits.MAX_LINE_BYTES:
            raise UserError(f"{label} has a line over the limit of {len(line):,} bytes. Keep fewer columns.")
        if len(line) > _LONG_LINE:
            long_lines += 1
            limits.check_shape(0, max(map(line.count, ",;\t|")) - 1)
    return lines


def _split(lines: list[str], delimiter: str, label: str = "") -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line on which each starts, from 0."""
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    lines = [line.replace("\0", "") for line in lines]  # loggers pad names with it, and Python 3.10's csv refuses it
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    starts = [0]
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
    except csv.Error as error:
        raise unclosed_quote(label, starts[-1] + 1) from error
    return rows, starts


def _delimiter(lines: list[str]) -> str:
    """The one that leaves the largest share of numbers and dates. Sniffers are misled by totals, blanks and 1,5."""
    filled = [line[:2000] for line in lines if line.strip()]
    if filled and "," not in filled[0] and all(kind(line) in (NUMBER, GAP) for line in filled[1:]):
        return ";"  # a single column, whose commas are within numbers

    # In `hall;1,5` the comma is a decimal mark, and must not count for the number 5.
    last_lines = [re.sub(r"([;\t|]-?\d+),(?=\d)", r"\1.", line) for line in filled[-20:]]

    def merit(delimiter: str) -> float:
        rows = [row for line in last_lines if delimiter in line for row in _split([line], delimiter)[0] if row[1:]]
        kinds = [each for row in rows for each in probed(row) if each != GAP]
        return len(rows) * (kinds.count(NUMBER) + kinds.count(DATE)) / max(len(kinds), 1)

    best = max("\t;|,", key=merit)
    if merit(best):
        return best
    return " " if merit(" ") else max(",\t;|", key="".join(filled).count)


def _names(header: Header, first_rows: list[list[str]], reading: Reading) -> list[str]:
    widths = [len(row) for row in first_rows if row and not row[0].startswith("#")] or [len(first_rows[0])]
    if header.names is None:
        reading.note("The table has no header, so its columns are named by number, from 0.")
        return [str(at) for at in range(max(widths))]
    return header.names + [""] * (widths[0] - len(header.names))


def _verbatim(names: list[str], first_rows: list[list[str]], reading: Reading) -> set[int]:
    """Columns to keep as written, since Arrow would make 7 of the id 007, and a gap of the region NA."""
    said = []
    for options in (reading.options, reading.hints):
        said += [options.series_column, options.station_column]
        if options.date_format:
            said += [options.time_column, names[0]]
    keys = {name_key(part) for joined in said if joined for part in (joined, *joined.split("+"))}
    found = {at for at, name in enumerate(names) if name_key(name) in keys or suggests_id(name)}
    found |= {at for row in first_rows[:2] for at, cell in enumerate(row) if kind(cell) in (TEXT, DATE)}
    found |= {at for row in first_rows for at, cell in enumerate(row) if cell[:1] == "0" and cell[1:2].isdecimal()}
    return {at for at in found if at < len(names)}


def _gap_spellings(first_rows: list[list[str]], width: int) -> list[str]:
    """The gaps that Arrow is told of. It indexes them anew for each column, and any others are still read as text."""
    if width < _VERY_WIDE:
        return _GAP_SPELLINGS
    return ["", *{cell for row in first_rows for cell in row}.intersection(_GAP_SPELLINGS)]


def _decimal_mark(sample: list[str], delimiter: str, reading: Reading) -> str | None:
    """The mark with which Arrow can read the numbers, or None if the whole file must decide what 1.234 means."""
    if delimiter == ",":
        return None if reading.options.decimal == "," else "."
    spellings = Spellings.of(sample)
    mark = reading.options.decimal or spellings.proven_mark()
    if mark or spellings.doubtful.any():
        return mark
    return "," if delimiter == ";" else "."


def _without_blanks_and_headers(sheet: Sheet) -> Sheet:
    """Drop the empty rows at the end, and the header wherever joined files repeat it."""

    def cells(row: int) -> list[str]:
        return [tidy(cell) for cell in sheet.frame.iloc[row].tolist() if not pd.isna(cell) and tidy(cell)]

    stop = sheet.rows
    while stop > 1 and not cells(stop - 1):
        stop -= 1
    sheet = sheet if stop == sheet.rows else sheet.take(slice(stop))
    header = [name for name in sheet.names if name]
    if not header or any(sheet.is_numeric(at) for at, name in enumerate(sheet.names) if name):
        return sheet
    suspects = np.flatnonzero((sheet.column(header[-1]).astype(str).str.strip() == header[-1]).to_numpy(bool))
    repeats = [row for row in suspects.tolist() if cells(row) == header]
    return sheet.take(np.delete(np.arange(sheet.rows), repeats)) if repeats else sheet
