"""A run's final scores, and the arrays that `compare` and `report` read."""

import logging
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from sensorcast.data.splits import WORDS, WindowIndex
from sensorcast.metrics.calibration import INTERVAL, Calibration
from sensorcast.metrics.ensemble import Ensemble
from sensorcast.metrics.errors import EVERY, Breakdown, Errors
from sensorcast.metrics.extremes import Extremes
from sensorcast.metrics.probabilistic import Intervals
from sensorcast.models.protocol import gives_quantiles
from sensorcast.runners.calibrating import calibrate, histograms_for
from sensorcast.runners.job import Job, seed_everything
from sensorcast.runners.saving import SavedForecasts
from sensorcast.runners.scoring import Scorer
from sensorcast.runs import Run, names

log = logging.getLogger("sensorcast")
EXAMPLE_WINDOWS = 3
EXAMPLE_SERIES = 5
SHOWN_BY_VARIABLE = ("MAE", "MSE", "circular_MAE", "SEDI_90", "SEDI_99.5")
SHOWN_UNCERTAINTY = ("CRPS", "coverage_80", "best_member_MAE")


class Results:
    def __init__(self, job: Job, folder: Path) -> None:
        self.job = job
        self.folder = folder
        self.scorer = Scorer(job, final=True)
        self.panel = job.task.panel
        self.by_variable = bool(self.panel.schema.sites)  # sites share their series, so each has scores of its own
        self.calibration: Calibration | None = None
        if gives_quantiles(job.model):
            self.calibration = self._calibrate()

    def _calibrate(self) -> Calibration:
        """Once for each set of weights: whatever changes them removes the file."""
        ranks = self.job.ranks
        run = Run.open(self.folder) if ranks.first else None
        if kept := ranks.from_first(run.read(names.CALIBRATION) if run and run.intact(names.CALIBRATION) else None):
            return Calibration(**kept)
        calibration = calibrate(self.job, [part for part in self.job.task.split.held_out if part == "val"])
        if run:
            run.write({names.CALIBRATION: calibration.to_arrays()})
        return calibration

    def _index(self, part: str) -> WindowIndex:
        return self.job.task.index(part, self.job.config.TEST.STRIDE, self.scorer.rounds)

    def _tallies(self, part: str, index: WindowIndex) -> dict[str, Any]:
        scorer = self.scorer
        sample = scorer.outcome(index, np.zeros(1, int))
        tallies: dict[str, Any] = {"breakdown": Breakdown(len(index.origins), len(self.panel.values), scorer.unit)}
        if self.by_variable:
            tallies["extremes"] = Extremes(scorer.leads, self.job.task.thresholds, scorer.scaler.std)
        if self.calibration:
            tallies |= {"histograms": histograms_for(self.job), "intervals": Intervals(self.calibration, scorer.unit)}
        if sample.members is not None:
            tallies["ensemble"] = Ensemble(scorer.unit)
        if self.job.config.EVAL.SAVE_RESULTS:
            tallies["saved"] = SavedForecasts(self.folder / names.results(part), scorer, index, sample)
        return tallies

    def _variable(self, errors: Errors, tallies: dict[str, Any], series: int, lead: Any = EVERY) -> dict[str, Any]:
        """One station variable's scores, in physical units. A direction has no extremes."""
        angle = self.panel.schema.targets[series].circular
        kinds = ("MAE", "MSE", "circular_MAE") if angle else ("MAE", "MSE")
        scores = {name: errors.score(name, lead, series, physical=True) for name in kinds}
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
        """Score the split `part`, write all that follows from it, and return the scores."""
        started = time.time()
        index = self._index(part)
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
            parts = self._parts(part, index, errors, tallies)
            record = {"protocol": self.job.protocol(part), "windows": len(index), "seconds": time.time() - started}
            run = Run.open(self.folder)
            earlier = run.read(names.SCORES) if run.intact(names.SCORES) else {}
            if "saved" in tallies:
                run.adopt(*(name for name in names.SAVED_FORECASTS if name.startswith(names.results(part))))
            run.write(parts | {names.metrics(part): scores, names.SCORES: earlier | {part: record}})
            log.info("%s", self._table(part, scores))
        return scores

    def _parts(self, part: str, index: WindowIndex, errors: Errors, tallies: dict[str, Any]) -> dict[str, Any]:
        arrays = {name: errors[name] for name in ("absolute", "squared", "count")}
        arrays |= {name: tallies["breakdown"][name] for name in ("by_origin", "by_site")}
        arrays |= {"unit": errors.unit, "origin_times": self.panel.times[np.array(index.origins)]}
        if self.calibration:
            arrays |= tallies["histograms"].curves(self.calibration)
        parts: dict[str, Any] = {names.errors(part): arrays, names.examples(part): self._examples(index, errors)}
        if self.by_variable:
            rows = [
                {"variable": name, "lead": lead + 1, **self._variable(errors, tallies, series, lead)}
                for series, name in enumerate(self.panel.series)
                for lead in range(self.scorer.leads)
            ]
            parts[names.by_lead(part)] = pd.DataFrame(rows).to_csv(index=False, float_format="%.6g")
        return parts

    def _examples(self, index: WindowIndex, errors: Errors) -> dict[str, np.ndarray]:
        """Evenly spaced windows, for series from the worst to the best. Gaps are NaN."""
        batches = self.job.batches
        windows = self.job.task.windows
        numbers = np.unique((np.arange(EXAMPLE_WINDOWS) + 0.5) * len(index) // EXAMPLE_WINDOWS).astype(int)
        site, origin = index.locate(numbers)
        outcome = self.scorer.outcome(index, numbers)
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
        wanted = (*(SHOWN_BY_VARIABLE if self.by_variable else self.job.metrics), *SHOWN_UNCERTAINTY)
        columns = [name for name in dict.fromkeys(wanted) if any(name in row for row in rows.values())]
        body = [[label, *(row.get(name, "") for name in columns)] for label, row in rows.items()]
        units = "" if self.by_variable or self.scorer.rescale else ", on scaled values"
        data = f"{self.panel.name} (synthetic data)" if self.panel.synthetic else self.panel.name
        table = tabulate(body, ["", *columns], floatfmt=".4f", missingval="undefined")
        return f"{self.job.name} on {data}, {WORDS[part]}{units}\n{table}"
