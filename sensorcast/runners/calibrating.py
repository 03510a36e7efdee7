"""Calibrating a job's quantiles on held-out windows."""

from collections.abc import Sequence

import numpy as np

from sensorcast.metrics.calibration import INTERVAL, Calibration, fitted_cutoffs, fitted_table, normal_table
from sensorcast.metrics.probabilistic import Histograms
from sensorcast.metrics.widths import Misses, cases_per_value
from sensorcast.models.protocol import traits
from sensorcast.runners.job import Job, seed_everything
from sensorcast.runners.scoring import Scorer


def histograms_for(job: Job) -> Histograms:
    """Each variable of a set of sites is a group of its own. The series of a table are one group."""
    schema = job.task.panel.schema
    groups = len(schema.series) if schema.sites else 1
    return Histograms(groups, job.task.thresholds, job.batches.scaler.std)


def calibrate(job: Job, parts: Sequence[str] = ("val",)) -> Calibration:
    """From the errors on `parts`. With none, the model is taken at its word."""
    scorer = Scorer(job, final=True)
    stride = job.config.TEST.STRIDE
    histograms = histograms_for(job)
    misses = Misses(scorer.scaler.std)
    tallies = [histograms, misses] if job.config.EVAL.BY_SERIES else [histograms]
    seed_everything(job.config.ENV.SEED)
    for part in parts:
        scorer.feed(part, job.task.index(part, stride, scorer.rounds), tallies)
    scorer.add_up(tallies)

    has_own_shape = bool(traits(job.model).levels)  # it gives many quantiles, and not only two spreads
    errors = histograms["errors"]
    table = normal_table(len(errors)) if has_own_shape or not errors.any() else fitted_table(errors)
    calibration = Calibration(table, fitted_cutoffs(histograms["thresholds"]))
    if not job.config.EVAL.BY_SERIES:
        return calibration
    trusted = np.abs([calibration.multiples_at(level) for level in INTERVAL])
    widths = misses.factors_wanted(cases_per_value(scorer.leads, stride), trusted)
    return Calibration(table, calibration.cutoffs, widths)
