"""A fitted run's held-out errors beside those of plain references, in the data's units."""

import logging

import numpy as np
import pandas as pd
from tabulate import tabulate

from sensorcast.config import Config
from sensorcast.data.panel import Panel
from sensorcast.data.schema import Schema
from sensorcast.data.shape import Shape
from sensorcast.data.splits import WORDS
from sensorcast.models.choosing import with_model
from sensorcast.runners import launch
from sensorcast.runners.scoring import Scorer
from sensorcast.text import one_line

log = logging.getLogger("sensorcast")
REFERENCES = {"seasonal repeat": "seasonal", "last value": "last"}  # by label, the names that `compare` knows
MOST_ROWS_SHOWN = 12


def beside_references(
    name: str, absolute: np.ndarray, counts: np.ndarray, config: Config, panel: Panel, shape: Shape, part: str
) -> pd.DataFrame:
    """Each series' MAE on `part`: a column for the model `name`, and one for each reference on the same windows.

    `absolute` and `counts` are the model's summed errors and their numbers, on the windows that `config` scores.
    """
    totals = {name: absolute}
    for label, reference in REFERENCES.items():
        job = launch.make_job(with_model(config, reference, shape, {"EVAL.MEMBERS": 1}), "cpu", panel)
        scorer = Scorer(job, final=True)
        errors, _ = scorer.measure(part, job.task.index(part, config.TEST.STRIDE, scorer.rounds))
        totals[label] = errors["absolute"].sum(0)
    return pd.DataFrame(totals, panel.series).div(np.where(counts > 0, counts, np.nan), axis=0)


def by_quantity(errors: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Means over the series that measure one quantity. A series whose quantity is not known stands alone."""
    quantities = [target.quantity or target.name for target in schema.targets]
    groups = errors.groupby(np.array(schema.series if schema.sites else quantities, object), sort=False)
    means, sizes = groups.mean(), groups.size()
    return means.set_axis([name if size == 1 else f"{name} ({size:,} series)" for name, size in sizes.items()])


def best_reference(errors: pd.DataFrame) -> tuple[str, float]:
    """The reference that is hardest to beat, and the model's error as a multiple of its error.

    That is the geometric mean over the series, so their units do not matter. The model is the first column.
    """
    scored = errors[(errors > 0).all(axis=1)]
    if scored.empty:
        return errors.columns[1:][errors.iloc[:, 1:].sum().argmin()], float("nan")
    typical = np.log(scored).mean()
    reference = typical.iloc[1:].idxmin()
    return reference, float(np.exp(typical.iloc[0] - typical[reference]))


def say_verdict(errors: pd.DataFrame, schema: Schema, part: str) -> None:
    model = errors.columns[0]
    rows = by_quantity(errors, schema).rename(index=one_line)
    table = tabulate(rows[:MOST_ROWS_SHOWN], "keys", floatfmt=".4g")
    more = f"\nand {len(rows) - MOST_ROWS_SHOWN:,} more" if len(rows) > MOST_ROWS_SHOWN else ""
    log.info("\nMAE on the %s period, in the data's units:\n%s%s", WORDS[part], table, more)
    reference, multiple = best_reference(errors)
    scored = int(errors[model].notna().sum())
    better = int((errors[model] < errors[reference]).sum())
    noun = "variables" if schema.sites else "series"
    size = f", with {multiple:.2f} times its error" if np.isfinite(multiple) else ""
    say = log.info if 2 * better > scored else log.warning
    say("%s beats the %s on %s of %s %s%s.", model, reference, f"{better:,}", f"{scored:,}", noun, size)
