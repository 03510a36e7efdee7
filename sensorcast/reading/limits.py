"""How large a table may be. Each limit is checked before the memory it guards is taken."""

from sensorcast.errors import UserError

MAX_BYTES = 2**31  # of a file, unpacked
MAX_CELLS = 500_000_000
MAX_SERIES = 100_000


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"The file holds more than the limit of {MAX_BYTES:,} bytes. Keep fewer rows or series.")


def check_shape(rows: int, series: int) -> None:
    if series > MAX_SERIES:
        raise UserError(f"The table has {series:,} series, over the limit of {MAX_SERIES:,}. Keep fewer series.")
    if rows * series > MAX_CELLS:
        raise UserError(
            f"{rows:,} rows of {series:,} series are over the limit of {MAX_CELLS:,} cells. "
            "Keep a shorter period or fewer series."
        )
