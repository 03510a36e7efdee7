"""The named data sets: what each holds, where it comes from, and how it is usually forecast."""

import math
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from sensorcast.datasets.descriptions import described_settings
from sensorcast.errors import UserError, unknown

MINUTES_PER_DAY = 1440
ETT_DAYS = 600  # of its two years, the benchmark uses 20 months of 30 days


@dataclass(frozen=True)
class UsualSettings:
    """How a set is usually forecast, under the STID release's names."""

    input_len: int
    output_len: int
    train_val_test_ratio: tuple[float, float, float]
    norm_each_channel: bool
    rescale: bool
    null_val: float


@dataclass(frozen=True, kw_only=True)
class SensorSet:
    """A named table with a column for each sensor."""

    series: int
    steps: int | None  # rows of the raw file; None where that is not known
    minutes: int  # the length of a prepared step
    start: str  # the time of row 0 in a file that has no dates
    settings: UsualSettings
    file: str  # the official file's name
    urls: tuple[str, ...] = ()  # tried in turn; {file} and {name} are filled in
    checksum: str | None = None  # of the official file, as algorithm:digest
    graph: Literal["links", "distances", "matrix"] | None = None
    graph_files: tuple[str, ...] = ()  # downloaded with the values
    channels: tuple[str, ...] = ("value",)  # what the file measures. The first is forecast
    from_row: Literal["day", "week"] | None = None  # the cycle that the STID release counts from row 0, not from dates
    keep: int | None = None  # only the first rows are used
    hourly_means_of: int | None = None  # minutes between raw rows that are averaged onto an unbroken hourly grid

    @property
    def slots(self) -> int:
        """Steps a day; 1 for daily and weekly data."""
        return max(1, MINUTES_PER_DAY // self.minutes)


@dataclass(frozen=True)
class StationSet:
    """A named set of hourly weather stations. None has a download address."""

    validation_year: int  # training ends as this year begins, and the next one is the test year
    files: str  # what to put in its raw folder


FLOW = UsualSettings(
    input_len=12,
    output_len=12,
    train_val_test_ratio=(0.6, 0.2, 0.2),
    norm_each_channel=False,
    rescale=True,
    null_val=0.0,
)
LONG = UsualSettings(
    input_len=336,
    output_len=336,
    train_val_test_ratio=(0.7, 0.1, 0.2),
    norm_each_channel=True,
    rescale=False,
    null_val=math.nan,
)
SPEED = replace(FLOW, train_val_test_ratio=(0.7, 0.1, 0.2))
ETT = replace(LONG, train_val_test_ratio=(0.6, 0.2, 0.2))
STORAGE = replace(LONG, input_len=360, output_len=72, rescale=True)

GITHUB = "https://raw.githubusercontent.com"
ASTGNN = GITHUB + "/guoshnBJTU/ASTGNN/9c2e19b98c4cedf1f35214d8789685b6381b3aad/data/{name}/{file}"
ETDATASET = GITHUB + "/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/{file}"
LSTNET = GITHUB + "/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023"
ST_NORM = GITHUB + "/JLDeng/ST-Norm/ae228bd93e33355f6b84deec43e447b0b062dad4/data/{file}"
TSLIB = "https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357"
ZENODO = "https://zenodo.org/records"
MC_ANN = "https://clp.engr.scu.edu/static/datasets/MCANN-datasets.zip"

CHECKSUMS = {
    "PEMS03.npz": "sha256:34859517425eded66a0014db63de54b95d0428c38890741a1710ed4d3b043de8",
    "PEMS04.npz": "sha256:95a3c9b720fffdb85f0330d09bfab41b0b3cad0ca86c0d7d5f3accacb4ac999a",
    "PEMS07.npz": "sha256:a07887e610aa986276209bc9384d14ed7858fdcad1ded67f53dca19eb828600b",
    "PEMS08.npz": "sha256:e1d03ce74e9fb79149e6e7c37c680214822c4a285baa2f42278cacabcd25c075",
    "METR-LA.csv": "sha256:8d67a35472db1719d7d4be851f2bf64cb21d9c52577c8a6b4b873d43205af381",
    "ETTh1.csv": "sha256:f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066",
    "ETTh2.csv": "sha256:a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b",
    "ETTm1.csv": "sha256:6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e",
    "ETTm2.csv": "sha256:db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd",
    "electricity.csv": "sha256:7e45845d54c5219bad0ae6bc1b5316cf8ff9cead5d33fa998a5a51c2e4a497ad",
    "weather.csv": "sha256:34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63",
    "solar_AL.txt.gz": "sha256:1ae9329c3e1032acbb8dd080bfc397c44507006812a715d2788f172820489a1c",
    "traffic.csv": "sha256:cb06463d56fa17d87f47027cd9389ceae82a69eddee51cdb61480e120dab0b16",
    "exchange_rate.csv": "sha256:48b4d9d3d508f5104162e85b9a6042e3557fde11aa9f2944eba8c0d0efc89842",
    "national_illness.csv": "sha256:93601f64d2566dc796ca4305adad8b8560c2db1a1ff04543c3bd813a7263570a",
    "PEMS-BAY.csv": "md5:c8dea58987a5882e946217c22fdb8256",
}
THREE_CHANNELS = ("flow", "occupancy", "speed")


def _pems(name: str, series: int, steps: int, start: str) -> SensorSet:
    return SensorSet(
        series=series,
        steps=steps,
        minutes=5,
        start=start,
        settings=FLOW,
        file=f"{name}.npz",
        urls=(ASTGNN, ZENODO + "/7816008/files/{file}?download=1"),
        checksum=CHECKSUMS[f"{name}.npz"],
        graph="links",
        graph_files=(f"{name}.csv",),
        channels=("flow",),
        from_row="week",
    )


def _speed(name: str, series: int, steps: int, start: str) -> SensorSet:
    return SensorSet(
        series=series,
        steps=steps,
        minutes=5,
        start=start,
        settings=SPEED,
        file=f"{name}.csv",
        urls=(ZENODO + "/5724362/files/{file}",),
        checksum=CHECKSUMS[f"{name}.csv"],
        graph="distances",
        graph_files=(f"adj_mx_{name}.pkl",),
    )


def _largest(name: str, series: int) -> SensorSet:
    return SensorSet(
        series=series, steps=35040, minutes=15, start="2019-01-01", settings=FLOW, file=f"{name}.h5", graph="matrix"
    )


def _ett(name: str, steps: int, minutes: int) -> SensorSet:
    return SensorSet(
        series=7,
        steps=steps,
        minutes=minutes,
        start="2016-07-01",
        settings=ETT,
        file=f"{name}.csv",
        urls=(ETDATASET,),
        checksum=CHECKSUMS[f"{name}.csv"],
        from_row="day",
        keep=ETT_DAYS * MINUTES_PER_DAY // minutes,
    )


def _long(path: str, **facts: Any) -> SensorSet:
    """A set of the Time-Series-Library, which keeps it at `path`."""
    file = Path(path).name
    usual: dict[str, Any] = {"settings": LONG, "from_row": "day"}
    return SensorSet(file=file, urls=(f"{TSLIB}/{path}",), checksum=CHECKSUMS[file], **(usual | facts))


def _reservoir(number: int) -> SensorSet:
    return SensorSet(
        series=1,
        steps=None,
        minutes=60,
        start="1991-07-01",
        settings=STORAGE,
        file=f"reservoir_stor_{number}_sof24.tsv",
        urls=(MC_ANN,),
        hourly_means_of=60,
    )


CATALOGUE: dict[str, SensorSet] = {
    "PEMS03": replace(
        _pems("PEMS03", series=358, steps=26208, start="2018-09-01"), graph_files=("PEMS03.csv", "PEMS03.txt")
    ),
    "PEMS04": replace(_pems("PEMS04", series=307, steps=16992, start="2018-01-01"), channels=THREE_CHANNELS),
    "PEMS07": _pems("PEMS07", series=883, steps=28224, start="2017-05-01"),
    "PEMS08": replace(_pems("PEMS08", series=170, steps=17856, start="2016-07-01"), channels=THREE_CHANNELS),
    "METR-LA": _speed("METR-LA", series=207, steps=34272, start="2012-03-01"),
    "PEMS-BAY": _speed("PEMS-BAY", series=325, steps=52116, start="2017-01-01"),
    "SD": _largest("SD", series=716),
    "GBA": _largest("GBA", series=2352),
    "GLA": _largest("GLA", series=3834),
    "CA": _largest("CA", series=8600),
    "ETTh1": _ett("ETTh1", steps=17420, minutes=60),
    "ETTh2": _ett("ETTh2", steps=17420, minutes=60),
    "ETTm1": _ett("ETTm1", steps=69680, minutes=15),
    "ETTm2": _ett("ETTm2", steps=69680, minutes=15),
    "Electricity": _long("electricity/electricity.csv", series=321, steps=26304, minutes=60, start="2012-01-01"),
    "Traffic": _long("traffic/traffic.csv", series=862, steps=17544, minutes=60, start="2015-01-01", from_row=None),
    "Weather": _long("weather/weather.csv", series=21, steps=52696, minutes=10, start="2020-01-01 00:10"),
    "ExchangeRate": _long(
        "exchange_rate/exchange_rate.csv", series=8, steps=7588, minutes=MINUTES_PER_DAY, start="1990-01-01"
    ),
    "Illness": _long(
        "illness/national_illness.csv",
        series=7,
        steps=966,
        minutes=7 * MINUTES_PER_DAY,
        start="2002-01-01",
        settings=replace(LONG, input_len=96, output_len=48),
        from_row=None,
    ),
    "Electricity336": SensorSet(
        series=336,
        steps=2208,
        minutes=60,
        start="2014-10-01",
        settings=replace(FLOW, input_len=168),
        file="electricity.csv",
        urls=(ST_NORM,),
        from_row="week",
    ),
    "Solar-Energy": SensorSet(
        series=137,
        steps=52560,
        minutes=60,
        start="2006-01-01",
        settings=LONG,
        file="solar_AL.txt.gz",
        urls=(LSTNET + "/solar-energy/{file}",),
        checksum=CHECKSUMS["solar_AL.txt.gz"],
        hourly_means_of=10,
    ),
    "Almaden": _reservoir(4001),
    "Coyote": _reservoir(4005),
    "Lexington": _reservoir(4007),
    "StevensCreek": _reservoir(4009),
    "Vasona": _reservoir(4011),
}

WEATHER_5K_FILES = (
    "WEATHER-5K's zip (its link is in the README of github.com/taohan10200/WEATHER-5K), "
    "or its folder global_weather_stations with meta_info.json and percentile.json,"
)
LONG_TABLE = (
    "stations.parquet, a table with the columns station, time (hourly, in UTC), "
    "TMP, DEW, WND_ANGLE, WND_RATE, SLP, latitude, longitude and elevation,"
)
STATION_SETS = {
    "Weather5K": StationSet(validation_year=2022, files=WEATHER_5K_FILES),
    "Weather5K-NL": StationSet(validation_year=2022, files=WEATHER_5K_FILES),
    "Brazil": StationSet(validation_year=2023, files=LONG_TABLE),
    "LongRecords": StationSet(validation_year=2014, files=LONG_TABLE),
}


def data_dir() -> Path:
    """The folder of all data sets."""
    return Path(os.environ.get("SENSORCAST_DATA") or "datasets").expanduser()


def raw_dir(name: str) -> Path:
    """The folder for the raw files of the set called `name`."""
    return data_dir() / "raw_data" / name


def sensor_set(name: str) -> SensorSet:
    """The catalogue's table called `name`. A misspelt name gets the nearest right one."""
    if name in STATION_SETS:
        raise UserError(f"{name} is a set of weather stations, not a table of sensors. Use a config made for it.")
    if name not in CATALOGUE:
        raise unknown("data set", name, [*CATALOGUE, *STATION_SETS])
    return CATALOGUE[name]


def get_regular_settings(name: str) -> dict[str, Any]:
    """The usual window, split and scaling of the set called `name`, under the STID release's keys.

    What a folder of the STID release or BasicTS says of itself comes before what the catalogue says.
    """
    described = described_settings(data_dir() / name)
    if name in CATALOGUE or described is None:
        usual = asdict(sensor_set(name).settings)
    elif described:
        usual = asdict(FLOW)
    else:
        raise UserError(
            f"The description in {data_dir() / name} has no regular_settings. "
            "Add them, or write the values into the config."
        )
    settings = {key.upper(): (described or {}).get(key, value) for key, value in usual.items()}
    if settings["NULL_VAL"] is None:  # strict JSON has no NaN
        settings["NULL_VAL"] = math.nan
    settings["TRAIN_VAL_TEST_RATIO"] = list(settings["TRAIN_VAL_TEST_RATIO"])
    return settings
