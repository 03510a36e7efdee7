"""Parsing NOAA's ISD-Lite files and its station list."""

import io
import re

import numpy as np
import pandas as pd

from sensorcast.datasets.stations.record import Rows
from sensorcast.errors import UserError

FILE_NAME = re.compile(r"([0-9A-Z]{6}-\d{5})-\d{4}(\.txt)?(\.gz)?", re.IGNORECASE)
ROW = re.compile(r"\s*-?\d{1,9}(\s+-?\d{1,9}){11}\s*")
COLUMNS = [4, 5, 7, 8, 6]  # where the file has each of VARIABLES
DIVISORS = np.array([10, 10, 1, 10, 10])[:, None]
MISSING = -9999


def parse_isd(data: bytes, file: str) -> Rows:
    text = data.decode("utf-8-sig", "replace").splitlines()
    lines = {number: line for number, line in enumerate(text, 1) if line.strip()}
    try:
        table = np.loadtxt(lines.values(), np.int32, comments=None) if lines else np.empty(0, np.int32)
        cells = table.reshape(len(lines), 12).T.astype(np.int64)
    except ValueError as error:
        number = next((number for number, line in lines.items() if not ROW.fullmatch(line)), 1)
        raise UserError(
            f"{file}, line {number}: {text[number - 1].strip()[:80]!r} is not an ISD-Lite row of 12 whole numbers. "
            "Correct or remove that row."
        ) from error
    numbers = np.fromiter(lines, np.int64)
    year, month, day, hour = cells[:4]
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    wrong = (month < 1) | (month > 12) | (hour < 0) | (hour > 23) | (days.astype("datetime64[M]") != months)
    if wrong.any():
        number = numbers[wrong.argmax()]
        raise UserError(f"{file}, line {number}: there is no time {' '.join(lines[number].split()[:4])}. Correct it.")
    readings = cells[COLUMNS]
    observed = readings != MISSING
    observed[2] &= (readings[2] != 0) & (readings[3] != 0)  # a calm has no direction; north is 360
    values = np.where(observed, readings / DIVISORS, np.nan).astype(np.float32)
    return Rows(file, numbers, (days + hour.astype("timedelta64[h]")).astype("datetime64[s]"), values, observed)


def parse_history(data: bytes, file: str, ids: list[str]) -> dict[str, np.ndarray]:
    """Latitude, longitude and elevation of those of `ids` that isd-history.csv lists."""
    columns = ["LAT", "LON", "ELEV(M)"]
    try:
        table = pd.read_csv(io.BytesIO(data), usecols=["USAF", "WBAN", *columns], dtype=str, encoding_errors="replace")
        table = table[table["USAF"].str.zfill(6).isin({station[:6] for station in ids})]
        places = np.array(table[columns], float)
    except ValueError as error:
        raise UserError(f"Cannot read {file}: {error}. Fetch it again from NOAA, or remove it.") from error
    # NOAA's ways of saying that it does not know.
    places[(places[:, :2] == 0).all(axis=1), :2] = np.nan
    places[places[:, 2] <= -999, 2] = np.nan
    return dict(zip(table["USAF"].str.zfill(6) + "-" + table["WBAN"].str.zfill(5), places, strict=True))
