"""A trained model with its scaling and quantiles, from windows of raw values to raw forecasts, as it is exported."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.batches import Batches
from sensorcast.data.inputs import ROLE_OF_FIELD
from sensorcast.data.profile import NEVER, Profile
from sensorcast.data.scaling import Scaler, fill_gaps
from sensorcast.data.schema import Role
from sensorcast.data.statistics import Scaling
from sensorcast.forecasting.member import Member
from sensorcast.forecasting.recent_errors import RecentErrors
from sensorcast.forecasting.situation import Situation
from sensorcast.metrics.forecast import to_forecast
from sensorcast.models.calling import call_model

MEASURED = ("inputs", "history", "neighbours")  # the fields that hold values of the targets
LABELS = ("inputs_timestamps", "targets_timestamps", "times", "site", "neighbour_sites")


def input_names(member: Member) -> list[str]:
    """The fields of `member` that change from one forecast to the next. The others are held in the graph."""
    run = member.run
    wanted = {"inputs", *member.fields}
    if "neighbour_coordinates" in wanted:
        wanted.add("neighbour_sites")
    differs_by_site = wanted & {"static", "coordinates"} or run.framing.floor or member.kept_misses is not None
    if run.schema.sites and differs_by_site:
        wanted.add("site")
    inputs = [name for name, role in ROLE_OF_FIELD.items() if getattr(run.shape, role)]
    return [name for name in (*MEASURED, *inputs, *LABELS) if name in wanted]


def model_inputs(member: Member, situation: Situation, site: np.ndarray) -> dict[str, np.ndarray]:
    """What `Served` takes for `member` in `situation`, with a sample for each of `site`.

    Values are in the data's units, with NaN in gaps.
    """
    schema = situation.schema
    names = input_names(member)
    unscaled = Scaling(schema.levels, np.ones(len(schema.series)))
    as_they_are = {name: Scaling(np.zeros(1), np.ones(1)) for name in situation.profile.scalings}
    batches = Batches(situation.panel, situation.windows, unscaled, torch.device("cpu"), Profile(as_they_are))
    batch = batches.inputs(site, np.full(len(site), situation.step), [*names, "inputs_mask"])
    found = {}
    for name in names:
        values = batch[name].numpy()
        if name not in LABELS:
            values = np.where(batch[f"{name}_mask"].numpy(), values, np.float32(np.nan))
        if name in MEASURED and schema.levels.any():
            values = values + schema.levels
        found[name] = values
    return found


def _input_scaling(example: Situation, role: Role) -> tuple[Tensor, Tensor]:
    """The means and deviations of a role's inputs, each (series, input). Holidays are not scaled."""
    shape = (len(example.schema.series), len(getattr(example.run.shape, role)))
    mean = np.zeros(shape, np.float32)
    std = np.ones(shape, np.float32)
    for place, variable in enumerate(example.schema.inputs_of(role)):
        mean[:, place] = example.profile.scalings[variable.name].mean
        std[:, place] = example.profile.scalings[variable.name].std
    return torch.from_numpy(mean), torch.from_numpy(std)


def _constant_fields(example: Situation) -> dict[str, Tensor]:
    """Each is (site, ...). A forecast takes the row of its own site."""
    site = np.arange(example.sites)
    names = ["series", "static", "zero", "nonnegative"]
    if example.schema.sites:
        names.append("coordinates")
    batch = example.batches.inputs(site, np.full(len(site), example.step), names)
    fields = {name: batch[name].contiguous() for name in (*names, "static_mask")}
    if example.profile.first_negative is not None:
        fields["nonnegative"] = torch.from_numpy(example.profile.first_negative == NEVER)
    return fields


class Served(nn.Module):
    """`member`, with quantiles at `levels`. `example` is any situation of the run's own series and sites."""

    def __init__(self, member: Member, example: Situation, levels: Sequence[float]) -> None:
        super().__init__()
        schema = member.run.schema
        self.member = member
        self.model = member.model
        self.framing = member.run.framing
        self.scaler = Scaler(member.run.scaling, self.framing, schema)
        self.quantile_levels = levels
        self.series_levels = torch.from_numpy(schema.levels) if schema.levels.any() else None
        self.nearby = None if member.profile.nearby is None else torch.from_numpy(member.profile.nearby)
        self.input_scalings = {name: _input_scaling(example, role) for name, role in ROLE_OF_FIELD.items()}
        self.by_site = _constant_fields(example)
        self.factors = None  # by which the last update found that the intervals should widen
        if member.kept_misses is not None:
            self.factors = RecentErrors(example.batches, member.kept_misses, unseen_steps=0).factors()
        self.eval()

    def _measured(self, name: str, values: Tensor) -> dict[str, Tensor]:
        stored = values if self.series_levels is None else (values - self.series_levels).float()
        scaled, mask = self.scaler(stored, ~stored.isnan())
        return {name: scaled, f"{name}_mask": mask}

    def _input(self, name: str, values: Tensor) -> dict[str, Tensor]:
        mean, std = self.input_scalings[name]
        mask = ~values.isnan()
        return {name: torch.where(mask, (values - mean) / std, 0.0), f"{name}_mask": mask}

    def _batch(self, given: dict[str, Tensor], site: Tensor) -> dict[str, Tensor]:
        """What `Batches.inputs` would make of the same windows."""
        batch = given | {name: table[site] for name, table in self.by_site.items()}
        for name, values in given.items():
            if name in MEASURED:
                batch |= self._measured(name, values)
            elif name in ROLE_OF_FIELD:
                batch |= self._input(name, values)
            if name in ("inputs", "history") and self.framing.floor:
                has_negative = (values < 0).flatten(1, -2).any(1)
                batch["nonnegative"] = batch["nonnegative"] & ~has_negative
        if "neighbour_coordinates" in self.member.fields:
            batch["neighbour_coordinates"] = self.by_site["coordinates"][given["neighbour_sites"]]
        if self.nearby is not None:
            others = self.nearby.clamp(min=0)
            batch["nearby_mask"] = batch["inputs_mask"][:, :, others] & (self.nearby >= 0)
            batch["nearby"] = batch["inputs"][:, :, others] * batch["nearby_mask"]
        if "inputs_mask" not in self.member.fields:
            batch["inputs"] = fill_gaps(batch["inputs"], batch["inputs_mask"])
        return batch

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """`forecast` is (batch, lead, series). `quantiles` has an axis of levels after the batch.

        `given` holds the fields of `input_names`.
        """
        member = self.member
        site = given.get("site", torch.zeros_like(given["inputs"][:, 0, 0], dtype=torch.int64))
        batch = self._batch(given, site)
        output = call_model(self.model, batch, self.framing.output_len)
        nonnegative = batch["nonnegative"] if self.framing.floor else None
        forecast = to_forecast(output, self.scaler, nonnegative, member.levels)
        found = {"forecast": forecast.prediction}
        if self.quantile_levels and member.calibration and forecast.distribution:
            distribution = member.calibration.adjusted(forecast.distribution)
            if self.factors is not None:
                distribution = distribution.widened(self.factors[:, site])
            found["quantiles"] = member.calibration.quantiles(distribution, self.quantile_levels).transpose(0, 1)
        if self.series_levels is None:
            return found
        return {name: values + self.series_levels for name, values in found.items()}
