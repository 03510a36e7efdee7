"""A run's final scores, and the arrays that `compare` and `report` read."""

import logging
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from sensorcast.data.splits import WORDS, WindowIndex
from sensorcast.files import atomic, read_json, write_json
from sensorcast.metrics.calibration import INTERVAL, Calibration
from sensorcast.metrics.ensemble import Ensemble
from sensorcast.metrics.errors import EVERY, Breakdown, Errors
from sensorcast.metrics.extremes import Extremes
from sensorcast.metrics.probabilistic import Intervals
from sensorcast.runners.calibrating import calibrate, histograms_for
from sensorcast.runners.job import Job, seed_everything
from sensorcast.runners.saving import SavedForecasts
from sensorcast.runners.scoring import Scorer
from sensorcast.runs import CALIBRATION, SCORES, load_array, save_arrays

log = logging.getLogger("sensorcast")
EXAMPLE_WINDOWS, EXAMPLE_SERIES = 3, 5
SHOWN = ("MAE", "MSE", "circular_MAE", "SEDI_90", "SEDI_99.5", "CRPS", "coverage_80", "best_member_MAE")


class Results:
    def __init__(self, job: Job, folder: Path) -> None:
        self.job = job
        self.folder = folder
        self.scorer = Scorer(job, final=True)
        self.panel = job.task.panel
        self.by_variable = bool(self.panel.schema.sites)  # sites share their series, so each has scores of its own
        self.calibration: Calibration | None = None
        if getattr(job.model, "gives_quantiles", False):
            self.calibration = self._calibrate()

    def _calibrate(self) -> Calibration:
        """Once for each set of weights: whatever changes them removes the file."""
        path, ranks = self.folder / CALIBRATION, self.job.ranks
        if kept := ranks.from_first(load_array(path) if ranks.first and path.exists() else None):
            return Calibration(**kept)
        calibration = calibrate(self.job, [part for part in self.job.task.split.held_out if part == "val"])
        if ranks.first:
            save_arrays(path, **calibration.to_arrays())
        return calibration

    def _index(self, part: str) -> WindowIndex:
        return self.job.task.index(part, self.job.config.TEST.STRIDE, self.scorer.rounds)

    def _tallies(self, part: str, index: WindowIndex) -> dict[str, Any]:
        scorer, sample = self.scorer, self.scorer.outcome(index, np.zeros(1, int))
        tallies: dict[str, Any] = {"breakdown": Breakdown(len(index.origins), len(self.panel.values), scorer.unit)}
        if self.by_variable:
            tallies["extremes"] = Extremes(scorer.leads, self.job.task.thresholds, scorer.scaler.std)
        if self.calibration:
            tallies |= {"histograms": histograms_for(self.job), "intervals": Intervals(self.calibration, scorer.unit)}
        if sample.members is not None:
            tallies["ensemble"] = Ensemble(scorer.unit)
        if self.job.config.EVAL.SAVE_RESULTS:
            tallies["saved"] = SavedForecasts(self.folder / f"{part}_results", scorer, index, sample)
        return tallies

    def _variable(self, errors: Errors, tallies: dict[str, Any], series: int, lead: Any = EVERY) -> dict[str, Any]:
        """One station variable's scores, in physical units. A direction has no extremes."""
        angle = self.panel.schema.targets[series].circular
        names = ("MAE", "MSE", "circular_MAE") if angle else ("MAE", "MSE")
        scores = {name: errors.score(name, lead, series, physical=True) for name in names}
        return scores if angle else scores | tallies["extremes"].scores(lead, series)

    def _uncertainty(self, tallies: dict[str, Any], series: int | None) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for name in ("ensemble", "intervals"):
            if name in tallies:
                scores |= tallies[name].scores(EVERY if series is None else series, physical=series is not None)
        warned = not self.by_variable if series is None else not self.panel.schema.targets[series].circular
        if self.calibration and warned:
            scores |= tallies["histograms"].warning_scores(self.calibration, series or 0)
        return scores

    def score(self, part: str) -> dict[str, Any]:
        started, index = time.time(), self._index(part)
        seed_everything(self.job.config.ENV.SEED)  # some models draw at random as they forecast
        tallies = self._tallies(part, index)
        try:
            errors, scores = self.scorer.measure(part, index, list(tallies.values()))
            if "saved" in tallies:
                tallies["saved"].finish()
        finally:
            if "saved" in tallies:
                tallies["saved"].discard()
        scores["overall"] |= self._uncertainty(tallies, None)
        if self.by_variable:
            scores["variables"] = {
                name: self._variable(errors, tallies, series) | self._uncertainty(tallies, series)
                for series, name in enumerate(self.panel.series)
            }
        if self.job.ranks.first:
            self._write(part, index, errors, tallies)
            record = {"protocol": self.job.protocol(part), "windows": len(index), "seconds": time.time() - started}
            earlier = read_json(self.folder / SCORES) if (self.folder / SCORES).exists() else {}
            write_json(self.folder / f"{part}_metrics.json", scores)
            write_json(self.folder / SCORES, earlier | {part: record})
            log.info("%s", self._table(part, scores))
        return scores

    def _write(self, part: str, index: WindowIndex, errors: Errors, tallies: dict[str, Any]) -> None:
        arrays = {name: errors[name] for name in ("absolute", "squared", "count")}
        arrays |= {name: tallies["breakdown"][name] for name in ("by_origin", "by_site")}
        arrays |= {"unit": errors.unit, "origin_times": self.panel.times[np.array(index.origins)]}
        if self.calibration:
            arrays |= tallies["histograms"].curves(self.calibration)
        save_arrays(self.folder / f"{part}_errors.npz", **arrays)
        save_arrays(self.folder / f"{part}_examples.npz", **self._examples(index, errors))
        if self.by_variable:
            rows = [
                {"variable": name, "lead": lead + 1, **self._variable(errors, tallies, series, lead)}
                for series, name in enumerate(self.panel.series)
                for lead in range(self.scorer.leads)
            ]
            with atomic(self.folder / f"{part}_by_lead.csv") as scratch:
                pd.DataFrame(rows).to_csv(scratch, index=False, float_format="%.6g")

    def _examples(self, index: WindowIndex, errors: Errors) -> dict[str, np.ndarray]:
        """Evenly spaced windows, for series from the worst to the best. Gaps are NaN."""
        batches, windows = self.job.batches, self.job.task.windows
        numbers = np.unique((np.arange(EXAMPLE_WINDOWS) + 0.5) * len(index) // EXAMPLE_WINDOWS).astype(int)
        (site, origin), outcome = index.locate(numbers), self.scorer.outcome(index, numbers)
        order = np.argsort(-(errors["absolute"] / errors.unit).sum(0) / errors["count"].sum(0).clip(1))
        picks = np.unique(np.linspace(0, len(order) - 1, EXAMPLE_SERIES).round().astype(int))
        series = np.arange(len(order)) if self.by_variable else order[picks]
        found = {"prediction": outcome.prediction, "targets": outcome.targets.where(outcome.mask, np.nan)}
        cells = windows.cells(site, origin, set(self.job.fields) & {"history"}, origin)
        for name, where in cells.items():
            scaled, mask = batches.read(where)
            found[name] = batches.scaler.undo(scaled).where(mask, np.nan)
        found["inputs"] = found["inputs"][:, -windows.framing.lookback :]
        if self.calibration and outcome.distribution is not None:
            distribution = self.calibration.adjusted(outcome.distribution)
            found["low"], found["high"] = self.calibration.quantiles(distribution, INTERVAL)
        steps = (origin[:, None] + np.arange(-windows.framing.lookback, self.scorer.leads)).clip(0)
        labels = {"site": site, "series": series, "times": self.panel.times[steps]}
        levels = self.panel.schema.levels[series]
        return labels | {name: x.cpu().numpy()[..., series] + levels for name, x in found.items()}

    def _table(self, part: str, scores: dict[str, Any]) -> str:
        rows = scores.get("variables") or scores
        wanted = SHOWN if self.by_variable else (*self.job.metrics, *SHOWN[5:])
        names = [name for name in dict.fromkeys(wanted) if any(name in row for row in rows.values())]
        body = [[label, *(row.get(name, "") for name in names)] for label, row in rows.items()]
        units = "" if self.by_variable or self.scorer.rescale else ", on scaled values"
        title = (
            f"{self.job.name} on {self.panel.name}{' (synthetic data)' * self.panel.synthetic}, {WORDS[part]}{units}"
        )
        return f"{title}\n{tabulate(body, ['', *names], floatfmt='.4f', missingval='undefined')}"
