"""Runs of format 1 kept no checksums, so their history and calibration are checked against the rest of the run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sensorcast.errors import UserError
from sensorcast.runs import names
from sensorcast.runs.encoding import REMAKE

if TYPE_CHECKING:
    from sensorcast.runs.run import Run

# How format 1 stored a calibration: the levels of its table, and the edges of the bins that its ROC counts lie in.
LEVELS = np.round([0.001, 0.005, 0.01, *np.arange(1, 40) / 40, 0.99, 0.995, 0.999], 3)
ROC_EDGES = np.sinh(np.linspace(-7.0, 7.0, 257))


def check(run: "Run", name: str, content: Any) -> None:
    """Refuse the `content` of the part `name` if it cannot be that of `run`."""
    if name in CHECKS and not CHECKS[name](run, content):
        raise UserError(
            f"{run.folder / name} is damaged, or belongs to another run: it does not fit this one. {REMAKE}"
        )


def _sites(run: "Run") -> int:
    return len(run.station_ids or ()) or 1


def _times_fit(run: "Run", times: np.ndarray) -> bool:
    data = run.facts["data"]
    if times.dtype.kind != "M" or times.ndim != 1 or not 0 < len(times) <= data["steps"]:
        return False
    in_range = times[0] >= np.datetime64(data["first_time"]) and times[-1] == np.datetime64(data["last_time"])
    return bool(in_range and (times[1:] > times[:-1]).all())


def _history_fits(run: "Run", values: np.ndarray) -> bool:
    """It must hold the very targets of the example windows that were kept for the report."""
    times = run.read(names.HISTORY_TIMES)
    if values.dtype != np.float32 or values.shape != (_sites(run), len(times), len(run.series)):
        return False
    for split in names.SPLITS:
        if not run.has(names.examples(split)):
            continue
        examples = run.read(names.examples(split))
        targets = examples["targets"]  # (window, lead, series), NaN where not scored
        wanted = examples["times"][:, -targets.shape[1] :]
        steps = np.searchsorted(times, wanted).clip(max=len(times) - 1)
        held = values[examples["site"][:, None], steps][..., examples["series"]]
        compared = np.isfinite(targets) & (wanted >= times[0])[..., None]
        if not np.array_equal(held[compared], targets[compared]):
            return False
    return not np.isinf(values).any()


def _calibration_fits(run: "Run", calibration: dict[str, np.ndarray]) -> bool:
    """It must give the summed chances that were recorded with the scores, as far as the ROC's bins can tell."""
    groups = len(run.series) if run.station_ids else 1
    if calibration.keys() != {"table", "cutoffs"} or calibration["table"].shape != (groups, len(LEVELS)):
        return False
    table = calibration["table"]
    if not np.isfinite(table).all() or (np.diff(table) < 0).any():
        return False
    chances = np.array([1 - np.interp(ROC_EDGES, row, LEVELS) for row in table])[:, None]  # (group, 1, edge)
    for split in names.SPLITS:
        if not run.has(names.errors(split)):
            continue
        errors = run.read(names.errors(split))
        cases = np.diff(errors["roc"].sum(axis=2), prepend=0)  # (group, rarity, bin)
        recorded = errors["reliability"][:, :, 2].sum(axis=-1)
        least = (cases * chances[..., 1:]).sum(axis=-1)
        most = (cases * chances[..., :-1]).sum(axis=-1)
        if not np.allclose(recorded.clip(least, most), recorded):
            return False
    return True


def _percentiles_fit(run: "Run", percentiles: np.ndarray) -> bool:
    return percentiles.shape[:-1] == (_sites(run), len(run.series))


def _graph_fits(run: "Run", graph: np.ndarray) -> bool:
    return graph.shape == (len(run.series),) * 2


CHECKS: dict[str, Any] = {
    names.HISTORY_TIMES: _times_fit,
    names.HISTORY: _history_fits,
    names.CALIBRATION: _calibration_fits,
    names.PERCENTILES: _percentiles_fit,
    names.GRAPH: _graph_fits,
}
