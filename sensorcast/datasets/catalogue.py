"""The named sensor tables: what each holds, where it comes from, and how it is usually forecast."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from sensorcast.errors import UserError, unknown
from sensorcast.files import read_json


@dataclass(frozen=True)
class Settings:
    input_len: int
    output_len: int
    train_val_test_ratio: tuple[float, float, float]
    norm_each_channel: bool
    rescale: bool
    null_val: float


@dataclass(frozen=True)
class Entry:
    series: int
    slots: int  # steps a day; 1 for daily and weekly data
    steps: int | None  # rows of the raw file; None where that is not known
    settings: Settings
    start: str  # the time of row 0 in a file that has no dates
    file: str  # the official file's name
    urls: tuple[str, ...] = ()  # tried in turn; {file} and {name} are filled in
    sha256: str | None = None
    graph: Literal["links", "distances", "matrix"] | None = None
    graph_files: tuple[str, ...] = ()  # downloaded with the values
    from_row: Literal["day", "week"] | None = None  # the cycle that the STID release counts from row 0, not from dates
    keep: int | None = None  # only the first rows are used
    hourly_means_of: int | None = None  # minutes between raw rows that are averaged onto an unbroken hourly grid
    days: int = 1  # days a step, for data with one slot

    @property
    def minutes(self) -> int:
        """The length of a prepared step."""
        return 1440 * self.days // self.slots


FLOW = Settings(12, 12, (0.6, 0.2, 0.2), norm_each_channel=False, rescale=True, null_val=0.0)
SPEED = replace(FLOW, train_val_test_ratio=(0.7, 0.1, 0.2))
LONG = Settings(336, 336, (0.7, 0.1, 0.2), norm_each_channel=True, rescale=False, null_val=math.nan)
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

SHA256 = {
    "PEMS03.npz": "34859517425eded66a0014db63de54b95d0428c38890741a1710ed4d3b043de8",
    "PEMS04.npz": "95a3c9b720fffdb85f0330d09bfab41b0b3cad0ca86c0d7d5f3accacb4ac999a",
    "PEMS07.npz": "a07887e610aa986276209bc9384d14ed7858fdcad1ded67f53dca19eb828600b",
    "PEMS08.npz": "e1d03ce74e9fb79149e6e7c37c680214822c4a285baa2f42278cacabcd25c075",
    "METR-LA.csv": "8d67a35472db1719d7d4be851f2bf64cb21d9c52577c8a6b4b873d43205af381",
    "ETTh1.csv": "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066",
    "ETTh2.csv": "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b",
    "ETTm1.csv": "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e",
    "ETTm2.csv": "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd",
    "electricity.csv": "7e45845d54c5219bad0ae6bc1b5316cf8ff9cead5d33fa998a5a51c2e4a497ad",
    "weather.csv": "34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63",
    "solar_AL.txt.gz": "1ae9329c3e1032acbb8dd080bfc397c44507006812a715d2788f172820489a1c",
}


def _pems(name: str, series: int, steps: int, start: str, *more_graph_files: str) -> Entry:
    file, urls = f"{name}.npz", (ASTGNN, ZENODO + "/7816008/files/{file}?download=1")
    graph_files = (f"{name}.csv", *more_graph_files)
    return Entry(series, 288, steps, FLOW, start, file, urls, SHA256[file], "links", graph_files, from_row="week")


def _speed(name: str, series: int, steps: int, start: str) -> Entry:
    file, urls = f"{name}.csv", (ZENODO + "/5724362/files/{file}",)
    return Entry(series, 288, steps, SPEED, start, file, urls, SHA256.get(file), "distances")


def _largest(name: str, series: int) -> Entry:
    return Entry(series, 96, 35040, FLOW, "2019-01-01", f"{name}.h5", graph="matrix")


def _ett(name: str, slots: int, steps: int) -> Entry:
    file, keep = f"{name}.csv", 600 * slots  # 20 months of 30 days
    return Entry(7, slots, steps, ETT, "2016-07-01", file, (ETDATASET,), SHA256[file], from_row="day", keep=keep)


def _long(stem: str, series: int, slots: int, steps: int, start: str) -> Entry:
    file = f"{stem}.csv"
    return Entry(series, slots, steps, LONG, start, file, (f"{TSLIB}/{stem}/{file}",), SHA256.get(file), from_row="day")


def _reservoir(number: int) -> Entry:
    file = f"reservoir_stor_{number}_sof24.tsv"
    return Entry(1, 24, None, STORAGE, "1991-07-01", file, (MC_ANN,), hourly_means_of=60)


CATALOGUE: dict[str, Entry] = {
    "PEMS03": _pems("PEMS03", 358, 26208, "2018-09-01", "PEMS03.txt"),
    "PEMS04": _pems("PEMS04", 307, 16992, "2018-01-01"),
    "PEMS07": _pems("PEMS07", 883, 28224, "2017-05-01"),
    "PEMS08": _pems("PEMS08", 170, 17856, "2016-07-01"),
    "METR-LA": _speed("METR-LA", 207, 34272, "2012-03-01"),
    "PEMS-BAY": _speed("PEMS-BAY", 325, 52116, "2017-01-01"),
    "SD": _largest("SD", 716),
    "GBA": _largest("GBA", 2352),
    "GLA": _largest("GLA", 3834),
    "CA": _largest("CA", 8600),
    "ETTh1": _ett("ETTh1", 24, 17420),
    "ETTh2": _ett("ETTh2", 24, 17420),
    "ETTm1": _ett("ETTm1", 96, 69680),
    "ETTm2": _ett("ETTm2", 96, 69680),
    "Electricity": _long("electricity", 321, 24, 26304, "2012-01-01"),
    "Traffic": replace(_long("traffic", 862, 24, 17544, "2015-01-01"), from_row=None),
    "Weather": _long("weather", 21, 144, 52696, "2020-01-01 00:10"),
    "ExchangeRate": _long("exchange_rate", 8, 1, 7588, "1990-01-01"),
    "Illness": Entry(
        7, 1, 966, replace(LONG, input_len=96, output_len=48), "2002-01-01", "national_illness.csv", days=7
    ),
    "Electricity336": Entry(
        336, 24, 2208, replace(FLOW, input_len=168), "2014-10-01", "electricity.csv", (ST_NORM,), from_row="week"
    ),
    "Solar-Energy": Entry(
        137,
        24,
        52560,
        LONG,
        "2006-01-01",
        "solar_AL.txt.gz",
        (LSTNET + "/solar-energy/{file}",),
        SHA256["solar_AL.txt.gz"],
        hourly_means_of=10,
    ),
    "Almaden": _reservoir(4001),
    "Coyote": _reservoir(4005),
    "Lexington": _reservoir(4007),
    "StevensCreek": _reservoir(4009),
    "Vasona": _reservoir(4011),
}

RELEASE_DESCRIPTION, BASICTS_DESCRIPTION = "desc.json", "meta.json"


def data_dir() -> Path:
    return Path(os.environ.get("SENSORCAST_DATA") or "datasets").expanduser()


def raw_dir(name: str) -> Path:
    return data_dir() / "raw_data" / name


def unknown_set(name: str) -> UserError:
    return unknown("data set", name, CATALOGUE)


def get_regular_settings(name: str) -> dict[str, Any]:
    """A data set's usual window, split and scaling, under the STID release's keys."""
    usual = CATALOGUE[name].settings if name in CATALOGUE else FLOW
    settings = {key.upper(): value for key, value in vars(usual).items()}
    if name not in CATALOGUE:
        settings |= {key.upper(): value for key, value in _described_settings(name).items() if key.upper() in settings}
    if settings["NULL_VAL"] is None:  # strict JSON has no NaN
        settings["NULL_VAL"] = math.nan
    return settings | {"TRAIN_VAL_TEST_RATIO": list(settings["TRAIN_VAL_TEST_RATIO"])}


def _described_settings(name: str) -> dict[str, Any]:
    for path in (data_dir() / name / RELEASE_DESCRIPTION, data_dir() / name / BASICTS_DESCRIPTION):
        if path.is_file():
            description = read_json(path)
            if not isinstance(description, dict) or not isinstance(description.get("regular_settings"), dict):
                raise UserError(f"{path} has no regular_settings. Add them, or write the values into the config.")
            return description["regular_settings"]
    raise unknown_set(name)
