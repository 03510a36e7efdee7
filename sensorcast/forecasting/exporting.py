"""A run's model as one ONNX file."""

import json
import logging
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.clock import MEAN_YEAR
from sensorcast.data.opening_hours import closed_slots
from sensorcast.errors import UserError
from sensorcast.files import output_file, require_replaceable
from sensorcast.forecasting.almanac import Almanac
from sensorcast.forecasting.chances import quantile_levels
from sensorcast.forecasting.served import Served, model_inputs
from sensorcast.forecasting.served_rows import REFUSALS, ServedRows
from sensorcast.forecasting.situation import Situation, Sources
from sensorcast.forecasting.times import step_after
from sensorcast.models.protocol import traits

if TYPE_CHECKING:
    from sensorcast.forecasting.forecaster import Forecaster

log = logging.getLogger("sensorcast")
EXAMPLE_BATCH = 3  # tracing would take a batch of one to be fixed
USUAL_YEARS = 10  # of origins after the run's end, for which the graph knows the calendar
MOST_YEARS = 100
USUAL_STEPS = 4_000_000  # short steps get fewer years by default
MOST_STEPS = 32_000_000
EARLIER_SHARE = 0.1  # of that span, the origins before the run's end that are covered too


class Flat(nn.Module):
    """A module from dict to dict, with tensors in and out by position."""

    def __init__(self, inner: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.inner = inner
        self.inputs = inputs
        self.outputs = outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.inner(dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def is_export(path: Path) -> bool:
    """Whether `path` holds a model that `export` wrote."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        keys = {entry.key for entry in onnx.load(path, load_external_data=False).metadata_props}
    except (OSError, DecodeError):
        return False
    return {"series", "stations", "quantiles", "clock"} <= keys


def served_model(forecaster: "Forecaster", levels: list[float]) -> tuple[Served, Situation]:
    """The model of `forecaster` with quantiles at `levels`, and the situation at its run's end."""
    history = forecaster.history
    sources = Sources(history, None, None, step_after(history.times[-1], history.clock))
    situation = forecaster.member.situation(sources, forecaster.run.schema)
    return Served(forecaster.member, situation, levels), situation


def _steps_ahead(years: float | None, seconds: int) -> int:
    if years is None:
        return min(math.ceil(USUAL_YEARS * MEAN_YEAR / seconds), USUAL_STEPS)
    most = min(MOST_YEARS, MOST_STEPS * seconds / MEAN_YEAR)
    if not isinstance(years, int | float) or not 0 < years <= most:
        raise UserError(f"--years takes a number above 0, and at this run's step up to {most:.3g}, not {years!r}.")
    return math.ceil(years * MEAN_YEAR / seconds)


def rows_model(forecaster: "Forecaster", levels: list[float], years: float | None) -> tuple[ServedRows, dict[str, Any]]:
    """The model of `forecaster` for raw rows, and what its metadata says of them. The arguments are `export`'s."""
    run = forecaster.run
    clock = run.clock
    horizon = run.framing.output_len
    reach = run.framing.reach(clock)
    ahead = _steps_ahead(years, clock.seconds)
    times = clock.around(forecaster.history.times[-1], reach + math.ceil(EARLIER_SHARE * ahead), ahead + horizon)
    oldest_step = int(np.searchsorted(times, np.datetime64(run.facts["data"]["first_time"])))
    ever_closed = closed_slots(forecaster.history) is not None
    model = ServedRows(
        *served_model(forecaster, levels), Almanac(times, run.schema, run.framing), oldest_step, ever_closed
    )
    facts = {
        "rows": reach,
        "horizon": horizon,
        "inputs": {"times": {"axes": ["row"]}} | {feed.name: feed.described() for feed in model.feeds},
        "origins": clock.wall(times[[reach, -horizon]]).astype(str).tolist(),
    }
    return model, facts


def _traced(model: nn.Module, example: Mapping[str, Tensor], outputs: list[str], axis: str, name: str) -> Any:
    """The ONNX program of `model`, which messages call `name`. The first axis of each input is free, as `axis`."""
    from onnxscript import optimizer

    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            exporter.setLevel(logging.ERROR)
            program = torch.onnx.export(
                Flat(model, list(example), outputs).eval(),
                tuple(example.values()),
                input_names=list(example),
                output_names=outputs,
                dynamic_shapes=(({0: torch.export.Dim(axis)},) * len(example),),
                dynamo=True,
                optimize=False,  # its rewrites take the guard in x / (y + 1e-9) for an added zero
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise UserError(f"{name} cannot be exported to ONNX: {cause}") from error
    finally:
        exporter.setLevel(level)
    assert program is not None
    optimizer.fold_constants(program.model)  # ONNX Runtime warns of each constant that it cannot fold itself
    optimizer.remove_unused_nodes(program.model)
    if any(one.shape and isinstance(one.shape[0], int) for one in program.model.graph.inputs):
        raise UserError(f"{name} cannot be exported with a free {axis} size.")
    return program


def _tidy_nodes(graph: Any) -> None:
    for number, node in enumerate(graph.all_nodes()):
        node.metadata_props.clear()  # stack traces, with this machine's paths
        table = node.inputs[0].const_value if node.op_type == "Gather" else None
        if table is not None and table.size == 1 and (message := REFUSALS.get(table.numpy().item())):
            node.name = f"{message}. ({number})"  # names must differ


def export(forecaster: "Forecaster", path: Path, quantiles: Any, from_rows: bool, years: float | None) -> Path:
    """Write `forecaster` to `path`. The other arguments are those of `Forecaster.export`."""
    run = forecaster.run
    name = run.facts["name"]
    if path.suffix.lower() != ".onnx":
        raise UserError(f"Cannot export to {path}. End its name with .onnx.")
    if forecaster.partner is not None:
        raise UserError("A blend of two models cannot be exported to ONNX. Fit a run without --with for that.")
    if not traits(forecaster.model).exportable:
        raise UserError(f"{name} cannot be exported to ONNX. Fit STID+ or TSSM+ for that.")
    if years is not None and not from_rows:
        raise UserError("--years applies only to a model that takes rows. Add --from-rows, or leave it out.")
    levels = quantile_levels(run, quantiles)
    require_replaceable(path, is_export)

    outputs = ["forecast", "quantiles"] if levels else ["forecast"]
    facts = {"series": run.series, "stations": run.station_ids, "quantiles": levels, "clock": run.facts["clock"]}
    if from_rows:
        model, about_rows = rows_model(forecaster, levels, years)
        program = _traced(model, model.example(), [*outputs, "forecast_times"], "row", name)
        facts |= about_rows
        wanted = f"{facts['rows']:,}", ", ".join(facts["inputs"]), *facts["origins"]
        log.info("It takes the last %s steps of %s, and can forecast from %s to %s.", *wanted)
    else:
        served, situation = served_model(forecaster, levels)
        arrays = model_inputs(forecaster.member, situation, np.zeros(EXAMPLE_BATCH, int))
        program = _traced(served, {key: torch.from_numpy(one) for key, one in arrays.items()}, outputs, "batch", name)
    _tidy_nodes(program.model.graph)
    program.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items()})
    with output_file(path) as scratch:
        program.save(scratch, external_data=False)
    return path
