"""From delimited text to a sheet. The top of the file decides how Arrow reads all of it."""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from sensorcast.errors import UserError
from sensorcast.reading import limits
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
_BLOCK_BYTES = 2**20  # that Arrow parses at a time, for every hundred columns
_GAP_SPELLINGS = sorted({spelt for gap in GAPS for spelt in (gap, gap.upper(), gap.title())} | {"NaN"})

NameTest = Callable[[str], bool]


def as_utf8(data: bytes, label: str, encoding: str | None = None, reading: Reading | None = None) -> bytes:
    """The one place where bytes become text. `label` names the file, and `encoding` is the user's, if any."""
    from charset_normalizer import from_bytes

    hint = reading.hints.encoding if reading else None
    candidates = ["utf_8", hint] if hint else _ENCODINGS
    try:
        text = data.decode(encoding) if encoding else from_bytes(data, cp_isolation=candidates).best()
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {label} as {encoding}: {error}. Correct --encoding.") from error
    if text is None:
        raise UserError(f"{label} is not text in a usual encoding. Save it as UTF-8, or give --encoding.")
    found = encoding if isinstance(text, str) else text.encoding
    if found == "cp1252" and reading and not encoding:
        reading.note("Read the text as Windows-1252. If names look wrong, give --encoding.")
    return (data if found in ("utf_8", "utf-8") else str(text).encode()).removeprefix(BOM_UTF8)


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
    return parse_text(
        as_utf8(data, label, reading.options.encoding, reading), label, reading, delimiter, header, wanted, text
    )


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
    body = _Body(content, len(above), starts[top.first] + 1, label, delimiter, names, len(top.names or names))

    verbatim = _verbatim(names, first_rows, reading) | {at for at, name in enumerate(names) if text and text(name)}
    sample = list(
        islice((cell for row in first_rows for at, cell in enumerate(row) if at not in verbatim), _SAMPLED_CELLS)
    )
    mark = _decimal_mark(sample, delimiter, reading)
    if mark is None:
        verbatim = set(range(len(names)))
    kept = [at for at, name in enumerate(names) if wanted is None or wanted(name)]
    conversion = pyarrow.csv.ConvertOptions(
        column_types={str(at): pa.large_string() for at in verbatim},
        include_columns=[str(at) for at in kept],
        null_values=_GAP_SPELLINGS + reading.gap_words,
        true_values=[],
        false_values=[],
        decimal_point=mark or ".",
        check_utf8=False,
    )
    table, line_numbers = body.read(conversion)
    kept_names = [names[at] for at in kept]
    sheet = Sheet(arrow_to_pandas(table), kept_names, [label], line_numbers, None, "line", delimiter, sample)
    return _without_blanks_and_headers(replace(sheet, options=reading.options))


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
        raise _unclosed_quote(label, starts[-1] + 1) from error
    return rows, starts


def _delimiter(lines: list[str]) -> str:
    """The one that leaves the largest share of numbers and dates. Sniffers are misled by totals, blanks and 1,5."""
    filled = [line[:2000] for line in lines if line.strip()]
    if filled and "," not in filled[0] and all(kind(line) in (NUMBER, GAP) for line in filled[1:]):
        return ";"  # a single column, whose commas are within numbers

    def merit(delimiter: str) -> float:
        rows = [row for line in filled[-20:] if delimiter in line for row in _split([line], delimiter)[0] if row[1:]]
        kinds = [each for row in rows for each in probed(row) if each != GAP]
        return len(rows) * (kinds.count(NUMBER) + kinds.count(DATE)) / max(len(kinds), 1)

    best = max("\t;|,", key=merit)
    return best if merit(best) or not merit(" ") else " "


def _names(header: Header, first_rows: list[list[str]], reading: Reading) -> list[str]:
    widths = [len(row) for row in first_rows if row and not row[0].startswith("#")] or [len(first_rows[0])]
    if header.names is None:
        reading.note("The table has no header, so its columns are named by number, from 0.")
        return [str(at) for at in range(max(widths))]
    return header.names + [""] * (widths[0] - len(header.names))


def _verbatim(names: list[str], first_rows: list[list[str]], reading: Reading) -> set[int]:
    """Columns to keep as written, since Arrow would make 7 of the id 007, and a gap of the region NA."""
    said = [
        one for options in (reading.options, reading.hints) for one in (options.series_column, options.station_column)
    ]
    dated_by_format = reading.options.date_format or reading.hints.date_format
    if dated_by_format:
        said += [reading.options.time_column, names[0]]
    keys = {name_key(part) for joined in said if joined for part in (joined, *joined.split("+"))}
    found = {at for at, name in enumerate(names) if name_key(name) in keys or suggests_id(name)}
    found |= {at for row in first_rows[:2] for at, cell in enumerate(row) if kind(cell) in (TEXT, DATE)}
    found |= {at for row in first_rows for at, cell in enumerate(row) if cell[:1] == "0" and cell[1:2].isdecimal()}
    return {at for at in found if at < len(names)}


def _decimal_mark(sample: list[str], delimiter: str, reading: Reading) -> str | None:
    """The mark with which Arrow can read the numbers, or None if the whole file must decide what 1.234 means."""
    if delimiter == ",":
        return None if reading.options.decimal == "," else "."
    spellings = Spellings.of(sample)
    mark = reading.options.decimal or spellings.proven_mark()
    if mark or spellings.doubtful.any():
        return mark
    return "," if delimiter == ";" else "."


@dataclass(frozen=True)
class _Body:
    """The rows of data."""

    content: bytes
    start: int  # the byte at which they begin
    first_line: int
    label: str
    delimiter: str
    names: list[str]
    named: int  # how many of the columns the header has

    def read(self, conversion: pyarrow.csv.ConvertOptions) -> tuple[pa.Table, pd.Index]:
        """The cells, and each row's line. Arrow takes only rows of equal length, so any others are evened out."""
        end = len(self.content)
        while end > self.start and self.content[end - 1] in b"\r\n\0\x1a":
            end -= 1
        data = np.frombuffer(self.content, np.uint8)[self.start : end]
        newline = b"\n" if b"\n" in self.content else b"\r"
        lines = pd.RangeIndex(self.first_line, self.first_line + self.content.count(newline, self.start, end) + 1)
        limits.check_shape(len(lines), len(self.names) - 1)
        spaced_quotes = self.delimiter != " " and f'{self.delimiter} "'.encode() in self.content[: 2**16]
        try:
            table = self._parse(_single_spaced(data) if self.delimiter == " " else data, conversion)
            if len(table) == len(lines) and len(self.names) == self.named and not spaced_quotes:
                return table, lines
        except pa.ArrowInvalid:
            pass
        evened, line_numbers = self._evened(data.tobytes().decode())
        return self._parse(evened, conversion), pd.Index(line_numbers)

    def _parse(self, data: bytes | np.ndarray, conversion: pyarrow.csv.ConvertOptions) -> pa.Table:
        width = len(self.names)
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES * min(1 + width // 100, 64),
                column_names=[str(at) for at in range(width)],
            ),
            # With one column, a blank line is a gap.
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=width > 1),
            conversion,
        )

    def _evened(self, text: str) -> tuple[bytes, list[int]]:
        """The rows written again at the table's width, without blank lines and comments, and the line of each."""
        width = len(self.names)
        lines = io.StringIO(text.replace("\0", ""), newline="")
        stripped = map(str.strip, lines) if self.delimiter == " " else lines
        reader = csv.reader(stripped, delimiter=self.delimiter, skipinitialspace=True)
        evened = io.StringIO()
        writer = csv.writer(evened, delimiter=self.delimiter)
        numbers = []
        line = self.first_line
        try:
            for row in reader:
                next_line = self.first_line + reader.line_num
                if next_line > line + 1:
                    self._refuse_swallowed_rows(row, line)
                if len(row) == self.named or self._is_data(row, line):
                    writer.writerow(row[:width] + [""] * (width - len(row)))
                    numbers.append(line)
                line = next_line
        except csv.Error as error:
            raise _unclosed_quote(self.label, line) from error
        return evened.getvalue().encode(), numbers

    def _is_data(self, row: list[str], line: int) -> bool:
        """For a row that is not as long as the header."""
        if len(row) <= 1 and not "".join(row).strip():
            return len(self.names) == 1
        if row[0].startswith("#") and kind(row[0]) != GAP and (row[0][1:2] in " #" or NUMBER not in probed(row)):
            return False
        if any(kind(cell) != GAP for cell in row[self.named :]) and NUMBER in probed(row):
            raise UserError(
                f"{self.label}, line {line} has more cells than the table has columns. "
                "Quote cells that hold the delimiter, such as numbers with a decimal comma."
            )
        return True

    def _refuse_swallowed_rows(self, row: list[str], line: int) -> None:
        """A note may run over several lines, but a stray quote takes whole rows of data into one cell."""
        for inner in (inner for cell in row for inner in cell.splitlines()[1:3]):
            cells = inner.split(self.delimiter)
            if len(cells) >= self.named and {NUMBER, DATE} & set(probed(cells)):
                raise _unclosed_quote(self.label, line)


def _unclosed_quote(label: str, line: int) -> UserError:
    return UserError(f"{label}, line {line} has a quote that is never closed, or a huge cell. Correct that line.")


def _single_spaced(data: np.ndarray) -> np.ndarray:
    """The bytes with one space between cells, and none at the ends of lines."""
    blank = data <= ord(" ")
    data = data[(data != ord(" ")) | ~np.append(blank[1:], True)]
    return data[(data != ord(" ")) | np.insert(data[:-1] > ord(" "), 0, False)]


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
    repeats = [row for row in suspects if cells(row) == header]
    return sheet.take(np.delete(np.arange(sheet.rows), repeats)) if repeats else sheet
