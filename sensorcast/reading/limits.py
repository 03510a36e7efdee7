"""How large a table may be. Each limit is checked before the memory that it guards is taken."""

from math import prod

import numpy as np

from sensorcast.errors import UserError

MAX_BYTES = 2**31  # of all the files together, unpacked
MAX_CELLS = 500_000_000
MAX_EXCEL_CELLS = 50_000_000  # blank ones to the left of a filled one included
MAX_SERIES = 100_000
MAX_LINE_BYTES = 2**23
MAX_CATEGORIES = 10_000  # of one input that changes over time


def cells_in(item: np.dtype) -> int:
    """How many cells one item of an array holds: one, unless it is a record."""
    return sum(prod(item[name].shape) for name in item.names) if item.names else 1


def check_size(size: int, cells: int = 0) -> None:
    """Refuse data that unpacks to `size` bytes or to `cells` cells, if either is too many."""
    if size > MAX_BYTES:
        raise UserError(
            f"Unpacked, the data is over the limit of {MAX_BYTES:,} bytes. Keep fewer rows or columns, or less text."
        )
    if cells > MAX_CELLS:
        raise UserError(f"The data is over the limit of {MAX_CELLS:,} cells. Keep a shorter period or fewer series.")


def check_shape(rows: int, series: int) -> None:
    """Refuse a table of `rows` by `series` values, if it is too large."""
    if series > MAX_SERIES:
        raise UserError(f"The table has {series:,} series, over the limit of {MAX_SERIES:,}. Keep fewer series.")
    if rows * series > MAX_CELLS:
        raise UserError(
            f"{rows:,} rows of {series:,} series are over the limit of {MAX_CELLS:,} cells. "
            "Keep a shorter period or fewer series."
        )
