"""The function `score`, and the file that it may write."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.joining import joined_panel, with_newcomers
from sensorcast.data.panel import Panel
from sensorcast.errors import UserError
from sensorcast.files import output_file, require_replaceable
from sensorcast.forecasting.forecaster import Forecaster
from sensorcast.forecasting.new_rows import NewRows
from sensorcast.forecasting.scoring.matching import beside_actuals
from sensorcast.forecasting.scoring.saved import read_saved
from sensorcast.forecasting.scoring.scorecard import Scorecard
from sensorcast.reading.context import Reading
from sensorcast.reading.expected import Expected
from sensorcast.reading.options import ReadOptions, read_options
from sensorcast.reading.panels import read_panel
from sensorcast.runs import Run
from sensorcast.runs.history import read_history
from sensorcast.text import spreadsheet_safe

log = logging.getLogger("sensorcast")
HEADERS = (b"series,lead,MAE,MASE,", b"series,variable,lead,MAE,MASE,")
EVERY_LEAD = "all"


def _read_actuals(actuals: Any, run: Run | None, reading: Mapping[str, Any]) -> tuple[Panel, list[Path]]:
    """With a run, they are read as its own data was, and follow its history."""
    if run is None:
        read = read_panel(actuals, read_options(reading), "actuals")
        for note in read.notes:
            log.info("%s", note)
        return read.panel, read.files
    history = read_history(run)
    new_rows = NewRows(run, history)
    recent = new_rows.read(actuals, reading)
    return joined_panel([history, recent], with_newcomers(history.schema, recent.schema), False), new_rows.files


def _is_scores(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(max(map(len, HEADERS))).startswith(HEADERS)
    except OSError:
        return False


def _write(card: Scorecard, out: Path) -> None:
    whole = card.by_series.assign(lead=EVERY_LEAD).set_index("lead", append=True)
    table = pd.concat([whole, card.by_series_and_lead]).reset_index()
    for column in {"series", "variable"} & set(table):
        table[column] = table[column].map(spreadsheet_safe)
    with output_file(out) as scratch:
        table.to_csv(scratch, index=False)


def score(
    forecasts: Any,
    actuals: Any,
    *,
    run: Forecaster | str | Path | None = None,
    horizon: int | None = None,
    out: str | Path | None = None,
    **reading: Any,
) -> Scorecard:
    """Set saved forecasts beside what happened, and beside the plain references from the same origins.

    Args:
        forecasts: What `predict` gave: a frame; a file, folder, zip or glob; or a list of any of these.
        actuals: What happened, in any form that `fit` reads. Rows from before the forecasts serve the references.
        run: The forecaster or its folder. The actuals are then read as its data was, and follow its own rows.
        horizon: The steps in one forecast, for a table that holds several end to end. By default it is the run's.
        out: A CSV file for the scores by series and lead.
        reading: How to read the actuals, such as `value_column="load"`.

    Example:
        >>> card = score("forecasts/", "meters.csv")  # doctest: +SKIP
        >>> print(card.verdict)  # doctest: +SKIP
    """
    if horizon is not None and (not isinstance(horizon, int | np.integer) or horizon < 1):
        raise UserError(f"The horizon must be a whole number of steps, 1 or more, not {horizon!r}.")
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() != ".csv":
        raise UserError(f"Cannot write scores to {path}. End its name with .csv.")
    opened = run.run if isinstance(run, Forecaster) else None if run is None else Run.open(Path(run).expanduser())
    panel, files = _read_actuals(actuals, opened, reading)

    # The options describe the actuals. Forecasts take them only where their own cells leave a doubt.
    options = read_options(reading)
    hints = ReadOptions(
        date_order=options.date_order,
        decimal=options.decimal,
        encoding=options.encoding,
        missing=tuple(Reading(options).gap_words),
    )
    of_forecasts = Reading(expected=Expected(panel.schema, panel.times[0], hints))
    saved = read_saved(forecasts, panel.clock, of_forecasts)
    for note in of_forecasts.notes:
        log.info("In the forecasts: %s", note)
    if path:
        require_replaceable(path, _is_scores, [*files, *saved.files])
    if opened and horizon is None:
        horizon = opened.framing.output_len
    card = Scorecard(beside_actuals(saved, panel, horizon, options.duplicates), panel)
    if path:
        _write(card, path)
    return card
