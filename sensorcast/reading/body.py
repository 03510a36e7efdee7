"""The rows below the header of a text file, parsed by Arrow."""

import csv
import io
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from sensorcast.errors import UserError
from sensorcast.reading import limits
from sensorcast.reading.header import DATE, GAP, NUMBER, kind, probed

_BLOCK_BYTES = 2**20  # that Arrow parses at a time, for every hundred columns
_TOP_BYTES = 2**16


@dataclass(frozen=True)
class Conversion:
    """What to make of the columns, by position. Arrow finds the type of any other, which takes more memory."""

    kept: list[int]
    texts: set[int]
    floats: set[int]
    gaps: list[str]
    decimal: str

    def for_arrow(self) -> pyarrow.csv.ConvertOptions:
        types = {str(at): pa.large_string() for at in self.texts} | {str(at): pa.float64() for at in self.floats}
        return pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=[str(at) for at in self.kept],
            null_values=self.gaps,
            true_values=[],
            false_values=[],
            decimal_point=self.decimal,
            check_utf8=False,
        )


@dataclass(frozen=True)
class Body:
    """The rows of data."""

    content: bytes
    start: int  # the byte at which they begin
    first_line: int
    label: str
    delimiter: str
    names: list[str]
    named: int  # how many of the columns the header has
    short_lines: list[int] = field(default_factory=list)  # `read` lists the lines that it had to pad

    def read(self, conversion: Conversion) -> tuple[pa.Table, pd.Index]:
        """The cells, and each row's line. Arrow takes only rows of equal length, so any others are evened out."""
        end = len(self.content)
        while end > self.start and self.content[end - 1] in b"\r\n\0\x1a":
            end -= 1
        data = np.frombuffer(self.content, np.uint8)[self.start : end]
        newline = b"\n" if b"\n" in self.content else b"\r"
        lines = pd.RangeIndex(self.first_line, self.first_line + self.content.count(newline, self.start, end) + 1)
        limits.check_shape(len(lines), len(self.names) - 1)
        spaced_quotes = self.delimiter != " " and f'{self.delimiter} "'.encode() in self.content[:_TOP_BYTES]
        if len(self.names) == self.named and not spaced_quotes:
            with suppress(pa.ArrowInvalid):
                table = self._parse(_single_spaced(data) if self.delimiter == " " else data, conversion)
                if len(table) == len(lines):
                    return table, lines
        evened, line_numbers = self._evened(data.tobytes().decode())
        return self._parse(evened, conversion), pd.Index(line_numbers)

    def _parse(self, data: bytes | np.ndarray, conversion: Conversion) -> pa.Table:
        try:
            return self._read_csv(data, conversion)
        except pa.ArrowInvalid:
            if not conversion.floats:
                raise
        return self._read_csv(data, replace(conversion, floats=set()))  # a column of numbers also has words

    def _read_csv(self, data: bytes | np.ndarray, conversion: Conversion) -> pa.Table:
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
            conversion.for_arrow(),
            pa.system_memory_pool(),  # what it frees, NumPy can use again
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
                    if len(row) < self.named:
                        self.short_lines.append(line)
                line = next_line
        except csv.Error as error:
            raise unclosed_quote(self.label, line) from error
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
                raise unclosed_quote(self.label, line)


def unclosed_quote(label: str, line: int) -> UserError:
    return UserError(f"{label}, line {line} has a quote that is never closed, or a huge cell. Correct that line.")


def _single_spaced(data: np.ndarray) -> np.ndarray:
    """The bytes with one space between cells, and none at the ends of lines."""
    blank = data <= ord(" ")
    data = data[(data != ord(" ")) | ~np.append(blank[1:], True)]
    return data[(data != ord(" ")) | np.insert(data[:-1] > ord(" "), 0, False)]
