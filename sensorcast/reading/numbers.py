"""From numbers as people write them to floats."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.names import count, listing, name_key
from sensorcast.reading.reading import Cells, Reading

GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "<na>", "nat", "\\n"}
    | {"-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "..."}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
)

# Rewrites to a bare signed number, in the regular expressions that both Python and Arrow understand.
_TIDYING = {
    "[\u2212\u2013]": "-",
    "[$€£¥%]": "",
    r"^\s+|\s+$": "",
    r"^\((.*)\)$": r"-\1",
    r"^([0-9.,]+)-$": r"-\1",
    "([0-9])[ '\u2019]([0-9]{3})": r"\1\2",
    "([0-9]) ([0-9]{3})": r"\1\2",  # again, because matches cannot overlap
}
_GRAMMAR = {
    mark: rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2,3}})*[{group}][0-9]{{3}})(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, group in (".,", ",.")
}
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True)
class Spellings:
    """Cells of text, and whether each is a number when the decimal mark is a point, and when it is a comma."""

    text: pd.Series
    fits: dict[str, np.ndarray]

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Spellings":
        text = pd.Series(cells, dtype="string[pyarrow]").str.normalize("NFKC")
        for pattern, replacement in _TIDYING.items():
            text = text.str.replace(pattern, replacement, regex=True)
        return cls(text, {mark: text.str.fullmatch(rule).to_numpy(bool) for mark, rule in _GRAMMAR.items()})

    @property
    def numeric(self) -> np.ndarray:
        return self.fits["."] | self.fits[","]

    @property
    def doubtful(self) -> np.ndarray:
        """Cells such as 1,234, which the two marks read differently."""
        return self.fits["."] & self.fits[","] & self.text.str.contains("[.,]").to_numpy(bool)

    def proven_mark(self) -> str | None:
        """The decimal mark of most of the cells that can be read in one way only."""
        votes = {mark: int((self.fits[mark] & ~self.fits[other]).sum()) for mark, other in _OTHER.items()}
        return max(votes, key=votes.__getitem__) if any(votes.values()) else None

    def values(self, mark: str) -> np.ndarray:
        """Floats, NaN where a cell is no number. `mark` decides the doubtful cells only."""
        values = np.full(len(self.text), np.nan)
        for each, where in ((mark, self.fits[mark]), (_OTHER[mark], self.numeric & ~self.fits[mark])):
            plain = self.text[where].str.replace(_OTHER[each], "", regex=False).str.replace(",", ".", regex=False)
            values[where] = plain.astype("float64[pyarrow]").to_numpy(float)
        return values


def distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's index into the column's distinct cells, as text. An absent cell is ""."""
    if column.dtype == object:  # which may hold anything, even lists
        column = column.map(str, na_action="ignore")
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return codes, pd.Series(cells).astype("string[pyarrow]").fillna("").str.strip()


def numeric_markers(markers: Iterable[str]) -> list[float]:
    found = []
    for marker in markers:
        with suppress(ValueError):
            found.append(float(marker.replace(",", ".")))
    return found


def read_numbers(cells: Cells, positions: list[int], reading: Reading) -> tuple[np.ndarray, list[int]]:
    """The (row, column) float32 values of those columns that hold numbers, and their positions."""
    typed = [position for position in positions if cells.is_numeric(position)]
    written = [position for position in positions if cells.kinds[position] in "OUS"]
    frame = cells.frame if len(typed) == len(cells.names) else cells.frame.iloc[:, typed]
    with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and so a gap
        values = frame.to_numpy(np.float32, copy=True, na_value=np.nan)
        parsed = _parse_columns(cells, written, reading) if written else {}
        if not parsed:
            return values, typed
        found = typed + list(parsed)
        return np.column_stack([values, *parsed.values()])[:, np.argsort(found)], sorted(found)


def _parse_columns(cells: Cells, positions: list[int], reading: Reading) -> dict[int, np.ndarray]:
    codes, texts = zip(*(distinct_text(cells.column(position)) for position in positions), strict=True)
    text = pd.concat(texts, ignore_index=True)
    spellings = Spellings.of(text)
    gap = text.str.lower().isin(GAPS | {name_key(marker) for marker in reading.options.missing}).to_numpy()
    numeric = spellings.numeric & ~gap
    wordy = ~numeric & ~gap
    columns = {}
    for position, code, start in zip(positions, codes, np.cumsum([0, *map(len, texts)]), strict=False):
        rows = code + start
        bad = rows[wordy[rows]]
        if len(bad) > numeric[rows].sum():
            continue
        if len(bad):
            raise UserError(
                f"Column {cells.names[position]!r} holds numbers, but also {listing(text[np.unique(bad)].tolist())} "
                f"({count(len(bad), 'cell')}). Correct that, or declare a gap with --missing={text[bad[0]]!r}."
            )
        columns[position] = rows
    if not columns:
        return {}
    values = np.where(gap, np.nan, spellings.values(_decimal_mark(spellings, cells, reading))).astype(np.float32)
    return {position: values[rows] for position, rows in columns.items()}


def _decimal_mark(spellings: Spellings, cells: Cells, reading: Reading) -> str:
    doubtful = spellings.doubtful
    if not doubtful.any():
        return "."
    example = spellings.text[doubtful].iloc[0]
    sign = "." if "." in example else ","
    mark = reading.options.decimal or spellings.proven_mark() or cells.decimal
    if not mark:
        # A writer of three decimals gives them to every number; a writer of thousands leaves small numbers bare.
        bare = (spellings.numeric & ~doubtful).any()
        if sign == "." and cells.delimiter != ";":
            mark = "."
        elif reading.hints.decimal:
            mark = reading.hints.decimal
        elif cells.delimiter == ";" and not bare:
            mark = sign
        elif cells.delimiter == "," and bare:
            mark = "."
        else:
            raise UserError(
                f"{example} may have decimals or a thousands separator, and no other number tells which. "
                "Name the decimal mark: --decimal , or --decimal ."
            )
    if mark != sign:
        reading.settle(decimal=mark)
    if "," in (mark, sign) or cells.delimiter == ";":
        reading.notes.append(f"Read {example} as {example.replace(_OTHER[mark], '').replace(',', '.')}.")
    return mark
