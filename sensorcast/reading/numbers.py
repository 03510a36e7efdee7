"""From numbers as people write them to floats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sensorcast.errors import UserError
from sensorcast.reading.columns import NUMBER_KINDS, TEXT_KINDS, distinct_text
from sensorcast.reading.context import Reading
from sensorcast.reading.names import count, listing

if TYPE_CHECKING:
    from sensorcast.reading.sheet import Sheet

GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "<na>", "nat", "\\n"}
    | {"-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "..."}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
)

# Rewrites that leave a bare signed number.
_TIDYING = {
    "[\u2212\u2013]": "-",
    "[$€£¥%]": "",
    r"^[\s+']+|\s+$": "",
    r"^\((.*)\)$": r"-\1",
    r"^([0-9.,]+)-$": r"-\1",
    "([0-9])[ '\u2019]([0-9]{3})": r"\1\2",
    "([0-9]) ([0-9]{3})": r"\1\2",  # again, because matches cannot overlap
}
_THOUSANDS_MARK = {".": ",", ",": "."}  # for each decimal mark


def _grammar(mark: str) -> str:
    group = _THOUSANDS_MARK[mark]
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{2,3}})*[{group}][0-9]{{3}}"
    return f"^-?(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Spellings:
    """Cells of text, and whether each is a number when the decimal mark is a point, and when it is a comma."""

    text: pa.Array
    fits: dict[str, np.ndarray]

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Spellings":
        text = pc.utf8_normalize(pa.array(cells, pa.large_string()), "NFKC")
        for pattern, replacement in _TIDYING.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        return cls(text, {mark: _matches(text, _grammar(mark)) for mark in ".,"})

    @property
    def numeric(self) -> np.ndarray:
        return self.fits["."] | self.fits[","]

    @property
    def doubtful(self) -> np.ndarray:
        """Cells such as 1,234, which the two marks read differently."""
        return self.fits["."] & self.fits[","] & _matches(self.text, "[.,]")

    def proven_mark(self) -> str | None:
        """The decimal mark of most of the cells that can be read in one way only."""
        votes = {mark: int((self.fits[mark] & ~self.fits[other]).sum()) for mark, other in _THOUSANDS_MARK.items()}
        return max(votes, key=votes.__getitem__) if any(votes.values()) else None

    def values(self, mark: str) -> np.ndarray:
        """Floats, NaN where a cell is no number. `mark` decides the doubtful cells only."""
        values = np.full(len(self.text), np.nan)
        where_used = {mark: self.fits[mark], _THOUSANDS_MARK[mark]: self.numeric & ~self.fits[mark]}
        for used, where in where_used.items():
            ungrouped = pc.replace_substring(self.text.filter(where), _THOUSANDS_MARK[used], "")
            values[where] = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64()).to_numpy()
        return values


def loose_numbers(column: pd.Series) -> np.ndarray:
    """(row,) float64, with NaN for every cell that is no number."""
    if column.dtype.kind in NUMBER_KINDS:
        return column.to_numpy(float, na_value=np.nan)
    codes, cells = distinct_text(column)
    spellings = Spellings.of(cells)
    return spellings.values(spellings.proven_mark() or ".")[codes]


def read_numbers(
    sheet: "Sheet", positions: list[int], reading: Reading, required: bool = False
) -> tuple[np.ndarray, list[int]]:
    """The (row, column) float64 values of the columns at `positions` that hold numbers, and their positions.

    A column of mostly words is passed over, unless numbers are `required`. The values are the caller's to change.
    """
    typed = [at for at in positions if sheet.is_numeric(at)]
    if len(typed) == 1:
        values = sheet.column(typed[0]).to_numpy(float, copy=True, na_value=np.nan)[:, None]
    else:
        frame = sheet.frame if typed == list(range(len(sheet.names))) else sheet.frame.iloc[:, typed]
        values = frame.to_numpy(float, copy=True, na_value=np.nan)
    written = [at for at in positions if not sheet.is_numeric(at) and (required or sheet.kinds[at] in TEXT_KINDS)]
    if not written:
        return values, typed
    by_position = dict(zip(typed, values.T, strict=True)) | _parse_columns(sheet, written, reading, required)
    found = [at for at in positions if at in by_position]
    return (values if found == typed else np.stack([by_position[at] for at in found]).T), found


def _parse_columns(sheet: "Sheet", positions: list[int], reading: Reading, required: bool) -> dict[int, np.ndarray]:
    """The columns are parsed together, since one may show the decimal mark of another."""
    cells: list[str] = []
    codes = {}
    for at in positions:
        own_codes, own_cells = distinct_text(_without_floats(sheet.column(at)))
        codes[at] = own_codes + len(cells)
        cells += own_cells
    gap_words = GAPS | {marker.lower() for marker in reading.gap_words}
    gap = np.array([cell.lower() in gap_words for cell in cells], bool)
    spellings = Spellings.of(["" if blank else cell for cell, blank in zip(cells, gap, strict=True)])
    numeric = spellings.numeric
    wordy = ~numeric & ~gap

    for at in positions:
        word_rows = np.flatnonzero(wordy[codes[at]])
        number_count = numeric[codes[at]].sum() + _is_float(sheet.column(at)).sum()
        if len(word_rows) > number_count and not required:
            del codes[at]
        elif len(word_rows):
            found = [cells[code] for code in pd.unique(codes[at][word_rows])]
            raise UserError(
                f"{sheet.place(word_rows[0])}: column {sheet.names[at]!r} should hold numbers, but has "
                f"{listing(found)} ({count(len(word_rows), 'cell')}). "
                f"Correct that, or declare a gap with --missing={found[0]!r}."
            )
    if not codes:
        return {}
    values = spellings.values(_decimal_mark(spellings, sheet, reading))
    return {at: _with_floats(values[rows], sheet.column(at)) for at, rows in codes.items()}


def _is_float(column: pd.Series) -> np.ndarray:
    """The cells of a mixed column that are floats already. As text, 1.234 would be open to doubt again."""
    if column.dtype != object:
        return np.zeros(len(column), bool)
    return np.array([isinstance(cell, float) for cell in column], bool) & column.notna().to_numpy()


def _without_floats(column: pd.Series) -> pd.Series:
    return column.mask(_is_float(column)) if column.dtype == object else column


def _with_floats(values: np.ndarray, column: pd.Series) -> np.ndarray:
    if column.dtype == object:
        floats = _is_float(column)
        values[floats] = column.to_numpy()[floats]
    return values


def _decimal_mark(spellings: Spellings, sheet: "Sheet", reading: Reading) -> str:
    doubtful = spellings.doubtful
    if not doubtful.any():
        return "."
    example = spellings.text[int(doubtful.argmax())].as_py()
    sign = "." if "." in example else ","
    mark = reading.options.decimal or spellings.proven_mark() or Spellings.of(sheet.sample).proven_mark()
    if not mark:
        # A writer of three decimals gives them to every number; a writer of thousands leaves small numbers bare.
        some_bare = (spellings.numeric & ~doubtful).any()
        if sign == "." and sheet.delimiter != ";":
            mark = "."
        elif reading.hints.decimal:
            mark = reading.hints.decimal
        elif sheet.delimiter == ";" and not some_bare:
            mark = sign
        elif sheet.delimiter == "," and some_bare:
            mark = "."
        else:
            raise UserError(
                f"{example} may have decimals or a thousands separator, and no other number tells which. "
                "Name the decimal mark: --decimal , or --decimal ."
            )
    if mark != sign:
        reading.settle(decimal=mark)
    if "," in (mark, sign) or sheet.delimiter == ";":
        reading.note(f"Read {example} as {example.replace(_THOUSANDS_MARK[mark], '').replace(',', '.')}.")
    return mark
