"""The rows that a run carries, so that it can forecast once its data set is gone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.panel import Panel, observed_spans, site_coordinates
from sensorcast.data.profile import Profile
from sensorcast.data.schema import Schema
from sensorcast.runs import Run, names

MOST_BYTES = 2**31
OLDER_BYTES = 2**26  # a run that `fit` made keeps at least this much of its data, for `update` to learn from


def most_steps(panel: Panel, most_bytes: int = MOST_BYTES) -> int:
    """How many of the panel's steps fit in `most_bytes`."""
    arrays = (panel.values, *panel.inputs.values())
    return most_bytes // sum(array[:, 0].nbytes for array in arrays)


def first_step_kept(panel: Panel, needed: int) -> int:
    """Where the history of a fitted or updated run starts, if it must have the last `needed` steps."""
    return max(0, panel.steps - max(needed, most_steps(panel, OLDER_BYTES)))


def history_parts(panel: Panel, first: int, filled: bool) -> dict[str, Any]:
    """The parts that hold `panel` from step `first` on. With `filled`, a file's filled-in values are kept."""
    shape = (len(panel.values), panel.steps - first, len(panel.series))

    def write_values(path: Path) -> None:
        with path.open("wb") as file:  # site by site, since the panel may be mapped and larger than memory
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for site in range(shape[0]):
                values, observed = panel.block(site, first)
                file.write(np.where(observed | filled, values, np.nan).astype("<f4").tobytes())

    # Inputs go by their place in the schema, since a name may be any text.
    schema = panel.schema
    inputs = {f"input_{at}": panel.inputs[one.name][:, panel.between(first)] for at, one in enumerate(schema.inputs)}
    static = {f"static_{at}": panel.static[one.name] for at, one in enumerate(schema.static)}
    return {names.HISTORY: write_values, names.HISTORY_TIMES: panel.times[first:], names.INPUTS: inputs | static}


def read_history(run: Run) -> Panel:
    """A run that carries no rows has one empty step, at its last time. An update may have added series or sites."""
    schema = Schema.from_json(run.read(names.UPDATED)["schema"]) if run.has(names.UPDATED) else run.schema
    if run.has(names.HISTORY):
        times, values = run.read(names.HISTORY_TIMES), run.read(names.HISTORY)
    else:
        times = np.array([run.facts["data"]["last_time"]], "datetime64[s]")
        values = np.full((max(len(schema.sites), 1), 1, len(schema.series)), np.nan, np.float32)
    inputs, static = _inputs(run, schema)
    observed = np.isfinite(values)
    return Panel(
        name=run.facts["data"]["name"],
        schema=schema,
        times=times,
        calendar=schema.clock.calendar(times),
        values=values,
        observed=observed,
        spans=observed_spans(observed) if schema.sites else np.array([[0, len(times)]]),
        fingerprint=run.facts["data"]["fingerprint"],
        inputs=inputs,
        static=static,
        graph=run.get(names.GRAPH),
    )


def _inputs(run: Run, schema: Schema) -> tuple[Mapping[str, np.ndarray], Mapping[str, np.ndarray]]:
    if not run.has(names.INPUTS):
        return {}, {} if run.coordinates is None else site_coordinates(run.coordinates)
    arrays = run.read(names.INPUTS)
    inputs = {variable.name: arrays[f"input_{at}"] for at, variable in enumerate(schema.inputs)}
    static = {variable.name: arrays[f"static_{at}"] for at, variable in enumerate(schema.static)}
    return inputs, static


def read_profile(run: Run) -> Profile:
    return Profile.from_arrays(run.read(names.PROFILE)) if run.has(names.PROFILE) else Profile()
