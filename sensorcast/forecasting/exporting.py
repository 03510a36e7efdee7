"""A run's model as one ONNX file."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.panel import Panel
from sensorcast.errors import UserError
from sensorcast.files import output_file, require_replaceable
from sensorcast.forecasting.member import Member
from sensorcast.forecasting.served import Served, model_inputs
from sensorcast.forecasting.situation import Sources
from sensorcast.forecasting.times import step_after
from sensorcast.models.protocol import traits

EXAMPLE_BATCH = 3  # tracing would take a batch of one to be fixed


class Flat(nn.Module):
    """`Served`, with tensors in and out by position."""

    def __init__(self, served: Served, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.served, self.inputs, self.outputs = served, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.served(dict(zip(self.inputs, tensors, strict=True)))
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


def export(member: Member, history: Panel, levels: list[float], path: Path) -> Path:
    """Write `member` to `path`, with quantiles at `levels`. `history` is its run's."""
    run = member.run
    if path.suffix.lower() != ".onnx":
        raise UserError(f"Cannot export to {path}. End its name with .onnx.")
    if not traits(member.model).exportable:
        raise UserError(f"{run.facts['name']} cannot be exported to ONNX. Fit STID+ or TSSM+ for that.")
    require_replaceable(path, is_export)
    situation = member.situation(Sources(history, None, None, step_after(history.times[-1], run.clock)), run.schema)
    served = Served(member, situation, levels)
    arrays = model_inputs(situation, np.zeros(EXAMPLE_BATCH, int))
    example = {name: torch.from_numpy(array) for name, array in arrays.items()}
    outputs = ["forecast", "quantiles"] if levels else ["forecast"]
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            exporter.setLevel(logging.ERROR)
            program = torch.onnx.export(
                Flat(served, list(example), outputs).eval(),
                tuple(example.values()),
                input_names=list(example),
                output_names=outputs,
                dynamic_shapes=(({0: torch.export.Dim("batch")},) * len(example),),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise UserError(f"{run.facts['name']} cannot be exported to ONNX: {cause}") from error
    finally:
        exporter.setLevel(level)
    assert program is not None
    if any(one.shape and isinstance(one.shape[0], int) for one in program.model.graph.inputs):
        raise UserError(f"{run.facts['name']} cannot be exported with a free batch size.")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    facts = {"series": run.series, "stations": run.station_ids, "quantiles": levels, "clock": run.facts["clock"]}
    program.model.metadata_props.update({name: json.dumps(value) for name, value in facts.items()})
    with output_file(path) as scratch:
        program.save(scratch, external_data=False)
    return path
