"""A run that is updated each month, beside one that is fitted again each month, over a table's last year.

usage: python benchmarks/updating.py TABLE.parquet

The table is Victoria's half-hourly demand, with the columns `series`, `time`, `y`, `temperature` and `holiday`.
Each forecast starts at midnight and covers the day.
"""

import logging
import sys
import time

import pandas as pd

import sensorcast

HORIZON = 48
ROLES = {"series_column": "series", "value_column": "y", "known": ["temperature", "holiday"], "holidays": "AU-VIC"}


def month_of_forecasts(forecaster: sensorcast.Forecaster, table: pd.DataFrame, month: pd.Timestamp) -> pd.DataFrame:
    days = pd.date_range(month, periods=month.days_in_month)
    whole_days = days[days + pd.Timedelta(days=1) <= table["time"].max()]
    forecasts = pd.concat(forecaster.predict(table, origin=day) for day in whole_days)
    return forecasts.merge(table, left_on="timestamp", right_on="time")


def main(path: str) -> None:
    logging.disable(logging.WARNING)
    table = pd.read_parquet(path)
    months = pd.date_range(str(table["time"].max().year), periods=12, freq="MS")
    seconds = {"updated": 0.0, "fitted again": 0.0}
    forecasts: dict[str, list[pd.DataFrame]] = {way: [] for way in seconds}
    updated = None
    for month in months:
        rows = table[table["time"] < month]
        began = time.process_time()
        fitted = sensorcast.fit(rows, HORIZON, **ROLES)  # type: ignore[arg-type]
        fit_ended = time.process_time()
        if updated is None:  # both ways start with this fit
            updated = fitted
        else:
            updated = updated.update(rows[rows["time"] >= month - pd.DateOffset(months=1)])
            seconds["fitted again"] += fit_ended - began
            seconds["updated"] += time.process_time() - fit_ended
        for way, forecaster in zip(seconds, (updated, fitted), strict=True):
            forecasts[way].append(month_of_forecasts(forecaster, table, month))

    for way, found in forecasts.items():
        year = pd.concat(found, ignore_index=True)
        errors = (year["forecast"] - year["y"]).abs()
        christmas = (year["time"].dt.month == 12) & (year["time"].dt.day == 25)
        coverage = year["y"].between(year["q0.1"], year["q0.9"]).mean()
        print(
            f"{way}: MAE {errors.mean():.1f}, MAPE on 25 December {(errors / year['y'])[christmas].mean():.1%}, "
            f"80% coverage {coverage:.1%}, {seconds[way]:.0f} CPU seconds"
        )


if __name__ == "__main__":
    main(sys.argv[1])
