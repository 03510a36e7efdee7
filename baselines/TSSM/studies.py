"""The TSSM paper's studies, as comparisons. Each runs on Weather5K-NL, unless `-c` names another station config."""

from collections.abc import Mapping
from typing import Any

from sensorcast.data.weather import WEATHER
from sensorcast.families import Entry, Study
from sensorcast.reading.stations import BOXES

SMALL, PLUS = "TSSM/Weather5K-NL", "TSSM/Weather5K-NL_plus"
PEERS = ("iTransformer", "DLinear")
FOLD = "DATASET.PARAM.fold"
# The summary reaches across variables and time whatever the branches, so the paper's parts are studied without it.
PAPERS_PARTS = {"MODEL.PARAM.summary": 0, "MODEL.PARAM.two_way": False}


def _tssm(label: str, changes: Mapping[str, Any] | None = None) -> Entry:
    return Entry(label, "TSSM", {**PAPERS_PARTS, **(changes or {})})


def _settings(**param: Any) -> dict[str, Any]:
    return {f"MODEL.PARAM.{name}": value for name, value in param.items()}


def _variants(about: str, changes: Mapping[str, Mapping[str, Any]]) -> Study:
    return Study(about, SMALL, lambda _: [_tssm("TSSM"), *(_tssm(label, one) for label, one in changes.items())])


def _modes(about: str, key: str, labels: Mapping[str, Any]) -> Study:
    """Other ways to score the same weights."""
    modes = [Entry(label, "TSSM", {key: value}, weights_of="TSSM") for label, value in labels.items()]
    return Study(about, SMALL, lambda _: [_tssm("TSSM"), *modes])


def _extremes(_: Mapping[str, Any]) -> list[Entry]:
    return [
        _tssm("TSSM"),
        _tssm("size erased", _settings(keep_size=False)),
        _tssm("no historical scan", _settings(branches="TV")),
        Entry("ridge", "ridge"),
    ]


def _history(config: Mapping[str, Any]) -> list[Entry]:
    """A later start leaves fewer past rows, and fewer years to train on."""
    last_year = int(config["DATASET.PARAM.split_dates"][0][:4]) - 1  # of training
    variants = [_tssm("TSSM")]
    for rows in reversed(range(1, config[FOLD]["year"], 2)):
        first_year = last_year - rows
        variants.append(_tssm(f"from {first_year}", {"DATASET.PARAM.history_start": first_year, FOLD: {"year": rows}}))
    return variants


def _iteration(_: Mapping[str, Any]) -> list[Entry]:
    variants = [_tssm("direct 240", {"DATASET.PARAM.output_len": 240})]
    for hours in (120, 48):
        length, rounds = {"DATASET.PARAM.output_len": hours}, 240 // hours
        variants.append(_tssm(f"direct {hours}", length))
        variants.append(Entry(f"{hours} x {rounds}", "TSSM", length | {"EVAL.ROUNDS": rounds}, f"direct {hours}"))
    return variants


def _aligned(config: Mapping[str, Any]) -> list[Entry]:
    stacked = {FOLD: config[FOLD], "DATASET.PARAM.stack": True}
    aligned = [Entry(f"{name}, aligned", name, stacked) for name in PEERS]
    return [_tssm("TSSM"), *(Entry(name, name) for name in PEERS), *aligned]


def _regions(_: Mapping[str, Any]) -> list[Entry]:
    return [Entry(f"{name}, {box}", name, {"DATASET.PARAM.box": box}) for box in BOXES for name in ("TSSM", *PEERS)]


def _departures(_: Mapping[str, Any]) -> list[Entry]:
    """The shipped model, with each departure from the paper taken back in turn."""
    taken_back = {
        "no summary": _settings(summary=0),
        "one-way variable scan": _settings(two_way=False),
        "no changes": _settings(changes=False),
        "no future gain": _settings(future_gain=1.0),
        "no year dropout": _settings(year_dropout=0.0),
        "single-step tokens": _settings(patch=1),
    }
    return [Entry("TSSM", "TSSM"), *(Entry(label, "TSSM", changes) for label, changes in taken_back.items())]


def _additions(_: Mapping[str, Any]) -> list[Entry]:
    """Each part is taken from TSSM+ in turn. The scans, which are off, are added."""
    switches = ("anomalies", "wind_vector", "changes", "linear_path", "place", "upwind", "daily_cycle", "recent_rows")
    changes = {f"no {name.replace('_', ' ')}": _settings(**{name: False}) for name in switches}
    changes["no neighbours"] = {"DATASET.PARAM.neighbours": 0}
    changes["MSE loss"] = {"TRAIN.LOSS": "MSE"}
    changes["with scans"] = _settings(scans=True) | {FOLD: {"year": 2}}
    changes["circular direction"] = _settings(direction="circular")
    changed = [Entry(label, "TSSM+", one) for label, one in changes.items()]
    return [Entry("TSSM+", "TSSM+"), *changed, Entry("ridge", "ridge")]


STUDIES = {
    "extremes": Study("What the historical scan and the anomaly's size do for extremes", SMALL, _extremes),
    "branches": _variants(
        "Table VIII: the temporal, historical and variable scans, and starting from the historical average",
        {
            **{"+".join(some): _settings(branches=some) for some in ("TH", "TV", "HV", "H", "T")},
            "from average": _settings(from_average=True),
        },
    ),
    "levels": _variants("Table VIII: levels", {f"{count} levels": _settings(levels=count) for count in (2, 3)}),
    "shuffling": _variants("Table VIII: variable shuffling", {"no shuffling": _settings(shuffle=False)}),
    "history": Study("Table IX: the first year of history", SMALL, _history),
    "missing": _modes("Part of the look-back hidden", "EVAL.HIDE", {f"{n}% hidden": n / 100 for n in (20, 40, 80)}),
    "iteration": Study("240 hours, directly or in rounds", SMALL, _iteration),
    "ensembles": _modes("Members anchored on past years", "EVAL.MEMBERS", {f"{n} members": n for n in (3, 9)}),
    "aligned": Study("Table X: baselines given the past years' look-backs too", SMALL, _aligned),
    "regions": Study("Table VII: Africa and South America", "TSSM/Weather5K", _regions),
    "departures": Study("What each departure from the paper is worth", SMALL, _departures),
    "plus": Study("What each part of TSSM+ is worth", PLUS, _additions),
}

_MAE_AT_120 = {  # the paper's Table X, with a 48-hour look-back
    "TSSM": (2.54, 2.51, 68.7, 1.44, 3.72),
    "WSSM": (2.97, 3.08, 75.8, 1.59, 4.83),
    "iTransformer": (3.09, 3.34, 77.8, 1.70, 5.18),
}
PUBLISHED = {
    ("Weather5K", 120): {
        f"{model} (TSSM paper)": {f"{one.name}/MAE": value for one, value in zip(WEATHER, values, strict=True)}
        for model, values in _MAE_AT_120.items()
    }
}
