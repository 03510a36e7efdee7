"""A run's model as one ONNX file."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.errors import UserError
from sensorcast.files import atomic
from sensorcast.forecasting.origin import Origin
from sensorcast.forecasting.recent import Recent
from sensorcast.forecasting.served import Served, as_tensors
from sensorcast.runs import Run


class Flat(nn.Module):
    """`Served`, with tensors in and out by position."""

    def __init__(self, served: Served, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.served, self.inputs, self.outputs = served, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.served(dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def _example(run: Run, served: Served) -> dict[str, Tensor]:
    """Only its shapes matter. Tracing would take a batch of one to be fixed."""
    sites, last = (
        np.zeros(len(run.station_ids or [0]), int),
        np.array([run.facts["data"]["last_time"]], "datetime64[s]"),
    )
    recent = Recent(last, run.scaling.mean.astype(np.float32)[None, None], sites, sites, sites == 0)
    return as_tensors(Origin(run, recent).inputs(np.zeros(3, int), served.fields, warn=False))


def export(run: Run, served: Served, levels: list[float], path: Path) -> Path:
    if path.suffix.lower() != ".onnx":
        raise UserError(f"Cannot export to {path}. End its name with .onnx.")
    example, outputs = _example(run, served), ["forecast", *["quantiles"] * bool(levels)]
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
    with atomic(path) as scratch:
        program.save(scratch, external_data=False)
    return path
