"""The TSSM paper's studies, as comparisons. Each runs on Weather5K-NL unless it needs the whole world."""

from collections.abc import Mapping
from typing import Any

from sensorcast.datasets.stations import BOXES, VARIABLES
from sensorcast.families import Entry, Study

SMALL, PLUS = "TSSM/Weather5K-NL", "TSSM/Weather5K-NL_plus"
BASE = Entry("TSSM", "TSSM")
PEERS = ("iTransformer", "DLinear")


def _variants(about: str, changes: Mapping[str, Mapping[str, Any]]) -> Study:
    return Study(about, SMALL, lambda _: [BASE, *(Entry(label, "TSSM", one) for label, one in changes.items())])


def _modes(about: str, key: str, labels: Mapping[str, Any]) -> Study:
    """Other ways to score the same weights."""
    return Study(
        about, SMALL, lambda _: [BASE, *(Entry(label, "TSSM", {key: x}, "TSSM") for label, x in labels.items())]
    )


def _history(_: Mapping[str, Any]) -> list[Entry]:
    def since(year: int) -> dict[str, Any]:
        return {"DATASET.PARAM.history_start": year, "DATASET.PARAM.fold": {"year": 2021 - year}}

    return [BASE, *(Entry(f"from {year}", "TSSM", since(year)) for year in (2016, 2018, 2020))]


def _iteration(_: Mapping[str, Any]) -> list[Entry]:
    entries = [Entry("direct 240", "TSSM", {"DATASET.PARAM.output_len": 240})]
    for hours in (120, 48):
        length = {"DATASET.PARAM.output_len": hours}
        entries.append(Entry(f"direct {hours}", "TSSM", length))
        entries.append(
            Entry(f"{hours} x {240 // hours}", "TSSM", length | {"EVAL.ROUNDS": 240 // hours}, f"direct {hours}")
        )
    return entries


def _aligned(_: Mapping[str, Any]) -> list[Entry]:
    stacked = {"DATASET.PARAM.fold": {"year": 7}, "DATASET.PARAM.stack": True}
    return [BASE, *(Entry(name, name) for name in PEERS), *(Entry(f"{name}, 384 h", name, stacked) for name in PEERS)]


def _regions(_: Mapping[str, Any]) -> list[Entry]:
    return [Entry(f"{name}, {box}", name, {"DATASET.PARAM.box": box}) for box in BOXES for name in ("TSSM", *PEERS)]


def _additions(_: Mapping[str, Any]) -> list[Entry]:
    """TSSM+ without its scans is the MLP. Each addition is then taken from the MLP in turn."""
    switches = ("anomalies", "wind_vector", "changes", "linear_path", "place")
    without: dict[str, dict[str, Any]] = {name.replace("_", " "): {f"MODEL.PARAM.{name}": False} for name in switches}
    without |= {"neighbours": {"DATASET.PARAM.neighbours": 0}, "L1 loss": {"TRAIN.LOSS": "MSE"}}
    mlp = {"MODEL.PARAM.scans": False}
    rest = (Entry(f"MLP, no {name}", "TSSM+", mlp | changes) for name, changes in without.items())
    return [Entry("TSSM+", "TSSM+"), Entry("MLP", "TSSM+", mlp), *rest, Entry("ridge", "ridge")]


STUDIES = {
    "branches": _variants(
        "Table VIII: the temporal, historical and variable scans, and starting from the historical average",
        {
            **{"+".join(some): {"MODEL.PARAM.branches": some} for some in ("TH", "TV", "HV", "H", "T")},
            "from average": {"MODEL.PARAM.from_average": True},
        },
    ),
    "levels": _variants(
        "Table VIII: levels", {"1 level": {"MODEL.PARAM.levels": 1}, "3 levels": {"MODEL.PARAM.levels": 3}}
    ),
    "shuffling": _variants("Table VIII: variable shuffling", {"no shuffling": {"MODEL.PARAM.shuffle": False}}),
    "history": Study("Table IX: the first year of history", SMALL, _history),
    "missing": _modes("Part of the look-back hidden", "EVAL.HIDE", {f"{n}% hidden": n / 100 for n in (20, 40, 80)}),
    "iteration": Study("240 hours, directly or in rounds", SMALL, _iteration),
    "ensembles": _modes("Members anchored on past years", "EVAL.MEMBERS", {f"{n} members": n for n in (3, 9)}),
    "aligned": Study("Table X: baselines given eight aligned look-backs", SMALL, _aligned),
    "regions": Study("Table VII: Africa and South America", "TSSM/Weather5K", _regions),
    "plus": Study("What each addition of TSSM+ is worth", PLUS, _additions),
}

_MAE_AT_120 = {  # the paper's Table X, with a 48-hour look-back
    "TSSM": (2.54, 2.51, 68.7, 1.44, 3.72),
    "WSSM": (2.97, 3.08, 75.8, 1.59, 4.83),
    "iTransformer": (3.09, 3.34, 77.8, 1.70, 5.18),
}
PUBLISHED = {
    ("Weather5K", 120): {
        f"{model} (TSSM paper)": {f"{name}/MAE": value for name, value in zip(VARIABLES, values, strict=True)}
        for model, values in _MAE_AT_120.items()
    }
}
