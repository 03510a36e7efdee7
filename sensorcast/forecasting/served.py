"""A trained model with its scaling and quantiles, from windows of raw values to raw forecasts, as it is exported."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.batches import Batches
from sensorcast.data.profile import NEVER, Profile
from sensorcast.data.scaling import Scaler, fill_gaps
from sensorcast.data.schema import Role, Schema
from sensorcast.data.statistics import Scaling
from sensorcast.forecasting.member import Member
from sensorcast.forecasting.situation import Situation
from sensorcast.metrics.forecast import to_forecast
from sensorcast.models.calling import call_model

MEASURED = ("inputs", "history", "neighbours")
OF_ROLE: dict[str, Role] = {"known": "known", "known_history": "known", "past": "past"}
LABELS = ("inputs_timestamps", "targets_timestamps", "times", "site", "neighbour_sites")


def _input_names(fields: Sequence[str], schema: Schema, profile: Profile) -> list[str]:
    """The fields that change from one forecast to the next. The others are held in the graph."""
    has_inputs = {"known": bool(schema.inputs_of("known") or schema.holidays), "past": bool(schema.inputs_of("past"))}
    wanted = {"inputs", *fields}
    if "neighbour_coordinates" in wanted:
        wanted.add("neighbour_sites")
    if schema.sites and (wanted & {"static", "coordinates"} or profile.first_negative is not None):
        wanted.add("site")
    inputs = [name for name, role in OF_ROLE.items() if has_inputs[role]]
    return [name for name in (*MEASURED, *inputs, *LABELS) if name in wanted]


def model_inputs(situation: Situation, site: np.ndarray) -> dict[str, np.ndarray]:
    """What `Served` takes for the forecasts of these sites: values in the data's units, with NaN in gaps."""
    schema, series = situation.schema, len(situation.schema.series)
    names = _input_names(list(situation.fields), schema, situation.profile)
    unscaled = Scaling(schema.levels, np.ones(series))
    as_they_are = {name: Scaling(np.zeros(1), np.ones(1)) for name in situation.profile.scalings}
    batches = Batches(situation.panel, situation.windows, unscaled, torch.device("cpu"), Profile(as_they_are))
    batch = batches.inputs(site, np.full(len(site), situation.step), [*names, "inputs_mask"])
    found = {}
    for name in names:
        values = batch[name].numpy()
        if name not in LABELS:
            values = np.where(batch[f"{name}_mask"].numpy(), values, np.float32(np.nan))
        found[name] = values + schema.levels if name in MEASURED and schema.levels.any() else values
    return found


class Served(nn.Module):
    """`example` is any situation of the run's own series and sites, from which the constant fields are taken."""

    def __init__(self, member: Member, example: Situation, levels: Sequence[float]) -> None:
        super().__init__()
        run, schema = member.run, member.run.schema
        self.member = member
        self.model = member.model
        self.scaler = Scaler(run.scaling, run.framing, schema)
        self.quantile_levels = levels
        self.series_levels = torch.from_numpy(schema.levels) if schema.levels.any() else None
        self.nearby = None if member.profile.nearby is None else torch.from_numpy(member.profile.nearby)
        self.input_scalings = {role: _stacked_scalings(example, role) for role in set(OF_ROLE.values())}
        # Each is (site, ...). A forecast takes the row of its own site.
        site = np.arange(example.sites)
        constant = ("series", "static", "zero", *(["coordinates"] if schema.sites else []))
        batch = example.batches.inputs(site, np.full(len(site), example.step), constant)
        self.by_site = {name: batch[name].contiguous() for name in (*constant, "static_mask")}
        if member.profile.first_negative is None:
            self.by_site["nonnegative"] = torch.zeros(batch["series"].shape, dtype=torch.bool)
        else:
            self.by_site["nonnegative"] = torch.from_numpy(member.profile.first_negative == NEVER)
        self.eval()

    def _batch(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        batch = dict(given)
        site = given.get("site", torch.zeros_like(given["inputs"][:, 0, 0], dtype=torch.int64))
        batch |= {name: table[site] for name, table in self.by_site.items()}
        for name in given.keys() & MEASURED:
            stored = given[name] if self.series_levels is None else (given[name] - self.series_levels).float()
            batch[name], batch[f"{name}_mask"] = self.scaler(stored, ~stored.isnan())
            if name != "neighbours" and self.member.run.framing.floor:
                negative = (given[name] < 0).flatten(1, -2).float().amax(1) > 0
                batch["nonnegative"] = batch["nonnegative"] & ~negative
        for name in given.keys() & OF_ROLE:
            mean, std = self.input_scalings[OF_ROLE[name]]
            batch[f"{name}_mask"] = ~given[name].isnan()
            batch[name] = torch.where(batch[f"{name}_mask"], (given[name] - mean) / std, 0.0)
        if "neighbour_coordinates" in self.member.fields:
            batch["neighbour_coordinates"] = self.by_site["coordinates"][given["neighbour_sites"].clamp(min=0)]
        if self.nearby is not None:
            others = self.nearby.clamp(min=0)
            batch["nearby_mask"] = batch["inputs_mask"][:, :, others] & (self.nearby >= 0)
            batch["nearby"] = batch["inputs"][:, :, others] * batch["nearby_mask"]
        if "inputs_mask" not in self.member.fields:
            batch["inputs"] = fill_gaps(batch["inputs"], batch["inputs_mask"])
        return batch

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """`forecast` is (batch, output_len, series). `quantiles` has one more axis, after the batch."""
        member, batch = self.member, self._batch(given)
        output = call_model(self.model, batch, member.run.framing.output_len)
        nonnegative = batch["nonnegative"] if member.run.framing.floor else None
        forecast = to_forecast(output, self.scaler, nonnegative, member.levels)
        found = {"forecast": forecast.prediction}
        if self.quantile_levels and member.calibration and forecast.distribution:
            distribution = member.calibration.adjusted(forecast.distribution)
            found["quantiles"] = member.calibration.quantiles(distribution, self.quantile_levels).transpose(0, 1)
        return found if self.series_levels is None else {name: x + self.series_levels for name, x in found.items()}


def _stacked_scalings(example: Situation, role: Role) -> tuple[Tensor, Tensor]:
    """The means and deviations of a role's inputs, each (series, input). Holidays are not scaled."""
    schema = example.schema
    count = len(example.run.shape.known if role == "known" else example.run.shape.past)
    mean, std = np.zeros((len(schema.series), count)), np.ones((len(schema.series), count))
    for place, variable in enumerate(schema.inputs_of(role)):
        mean[:, place] = example.profile.scalings[variable.name].mean
        std[:, place] = example.profile.scalings[variable.name].std
    return torch.tensor(mean, dtype=torch.float32), torch.tensor(std, dtype=torch.float32)
