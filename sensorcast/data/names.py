"""The classes that a config names for its data and scaler. They only name a choice: `task.py` does the work."""


class TimeSeriesForecastingDataset:
    """`DATASET.TYPE`: windows cut from a named set, or from the file or folder at `DATASET.PARAM.path`."""


class ZScoreScaler:
    """`SCALER.TYPE`: the mean and population deviation of the training period."""
