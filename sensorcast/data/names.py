"""The classes that a config names for its data and scaler. They only name a choice: `task.py` does the work."""


class TimeSeriesForecastingDataset:
    """`DATASET.TYPE`: windows cut from a named set, or from the file or folder at `DATASET.PARAM.path`."""


class ZScoreScaler:
    """`SCALER.TYPE`: the mean and population deviation of the training period."""


class MinMaxScaler:
    """`SCALER.TYPE`: the least value of the training period becomes 0, and the greatest 1."""


def stock_scaler(kind: object) -> type | None:
    """Which of our scalers the class `kind` is, under our name or either BasicTS's. None for a user's own."""
    if not str(getattr(kind, "__module__", "")).startswith(("sensorcast.data.", "sensorcast.legacy.", "basicts.")):
        return None
    return {"ZScoreScaler": ZScoreScaler, "MinMaxScaler": MinMaxScaler}.get(getattr(kind, "__name__", ""))
