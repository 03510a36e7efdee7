"""Whole batches, gathered on the device. A model asks for their fields by name; `models/protocol.py` lists them."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.hiding import Hiding
from sensorcast.data.inputs import ROLE_OF_FIELD, Inputs, across_steps
from sensorcast.data.panel import Panel
from sensorcast.data.profile import Profile
from sensorcast.data.scaling import Scaler, fill_gaps, is_not_null
from sensorcast.data.statistics import Scaling
from sensorcast.data.windows import Cells, Windows

Batch = dict[str, Tensor]
PRESCALED_CELLS = 2**26  # smaller records are scaled once; larger ones batch by batch, and stay mapped
COPIES_ON_DEVICE = 4  # a record goes to a GPU if this many of it would fit there


class Batches:
    """Where a method takes `series`, it is None for all of them, or each window's own choice as (window, count)."""

    def __init__(
        self, panel: Panel, windows: Windows, scaling: Scaling, device: torch.device, profile: Profile | None = None
    ) -> None:
        self.panel = panel
        self.windows = windows
        self.framing = windows.framing
        self.device = device
        self.profile = profile or Profile()
        self.scaler = Scaler(scaling, self.framing, panel.schema).to(device)
        self.other_inputs = Inputs(panel, self.profile.scalings)
        # What a model is told of each series and each site: its place in the run, or -1 if it is new.
        self.series_ids = np.arange(len(panel.series))
        self.site_ids = np.arange(len(panel.values))

        fits = device.type == "cpu" or COPIES_ON_DEVICE * panel.values.nbytes < torch.cuda.mem_get_info(device)[0]
        home = device if fits else "cpu"
        self._raw = torch.from_numpy(panel.values.reshape(-1, len(panel.series))).to(home)
        self._observed = torch.from_numpy(self._usable_cells().reshape(-1, len(panel.series))).to(home)
        self._prescaled: tuple[Tensor, Tensor] | None = None
        self.has_gaps = True
        if fits and panel.values.size <= PRESCALED_CELLS:
            scaled, mask = self.scaler(self._raw, self._raw.isfinite() if self.framing.filled else self._observed)
            self.has_gaps = not bool(mask.all())
            self._prescaled = _with_empty_row(scaled), _with_empty_row(mask)
        elif panel.positions is None and not self.framing.null_is_gap:
            self.has_gaps = not bool(self._observed.all())

    def _usable_cells(self) -> np.ndarray:
        first_usable = self.profile.first_usable
        if first_usable is None:
            return self.panel.observed
        observed = self.panel.observed.copy()
        for series in np.flatnonzero(first_usable):
            observed[:, self.panel.between(0, first_usable[series]), series] = False
        return observed

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def _positions(self, cells: Cells) -> np.ndarray:
        step = cells.step.clip(0, self.panel.steps - 1)
        return step if self.panel.positions is None else self.panel.positions[step]

    def _rows(self, cells: Cells) -> np.ndarray:
        sites, positions, _ = self.panel.values.shape
        if sites == 1 and cells.step.shape == cells.usable.shape:
            return self._positions(cells)
        return cells.site.clip(0) * positions + self._positions(cells)

    def _take(self, table: Tensor, rows: np.ndarray, series: np.ndarray | None) -> Tensor:
        if series is None:
            index = torch.from_numpy(rows.reshape(-1)).to(table.device, non_blocking=True)
            found = table.index_select(0, index).view(*rows.shape, -1)
        else:
            spread_out = across_steps(series, rows.ndim)
            cells = rows.reshape(*rows.shape, *[1] * (series.ndim - 1)) * table.shape[1] + spread_out
            index = torch.from_numpy(cells.reshape(-1)).to(table.device, non_blocking=True)
            found = table.view(-1).index_select(0, index).view(cells.shape)
        return found.to(self.device, non_blocking=True)

    def read(self, cells: Cells, series: np.ndarray | None = None) -> tuple[Tensor, Tensor]:
        """Scaled values, zero where missing or not usable, and their mask."""
        rows = self._rows(cells)
        if self._prescaled is not None:
            rows = np.where(cells.usable, rows, len(self._raw))
            return self._take(self._prescaled[0], rows, series), self._take(self._prescaled[1], rows, series)
        raw = self._take(self._raw, rows, series)
        observed = raw.isfinite() if self.framing.filled else self._take(self._observed, rows, series)
        usable = self._tensor(cells.usable).view(*rows.shape, *[1] * (raw.dim() - rows.ndim))
        chosen = None if series is None else self._tensor(across_steps(series, rows.ndim))
        return self.scaler(raw, observed & usable, chosen)

    def inputs(
        self,
        site: np.ndarray,
        origin: np.ndarray,
        fields: Collection[str],
        hiding: Hiding | None = None,
        member: int = 0,
        forecast: Tensor | None = None,
        series: np.ndarray | None = None,
    ) -> Batch:
        """What a model that asks for `fields` is given. The window moves on past `forecast`, its output so far."""
        done = 0 if forecast is None else forecast.shape[1]
        moved = origin + done
        batch = {name: self._tensor(x) for name, x in self._labels(site, moved, fields).items()}
        cells = self.windows.cells(site, moved, fields, origin, member)
        if hiding and hiding.cells is None and "history" in cells and not self.framing.chained:
            ages = self.framing.lookback, self.framing.reach(self.panel.clock)
            cells["history"] = hiding.shortened(cells["history"], site, origin, ages)

        measured = {name: self.read(where, series) for name, where in cells.items()}
        if "nearby" in fields:
            measured["nearby"] = self._nearby(cells["inputs"], series)
        for name, (values, mask) in measured.items():
            if hiding and name != "history":
                kept = self._tensor(hiding.kept(site, origin, tuple(mask.shape)))
                time_axis = -2 if name == "neighbours" else 1
                mask = mask & (kept.roll(-done, dims=time_axis) if done else kept)
                values = values * mask
            batch[name] = values
            batch[f"{name}_mask"] = mask

        if forecast is not None:
            own = min(done, self.framing.lookback)
            batch["inputs"][:, -own:] = forecast[:, -own:]
            batch["inputs_mask"][:, -own:] = True
        if "inputs_mask" not in fields and (self.has_gaps or hiding or not cells["inputs"].usable.all()):
            batch["inputs"] = fill_gaps(batch["inputs"], batch["inputs_mask"])

        for name, where in self.windows.input_cells(site, moved, fields, origin, member).items():
            found = self.other_inputs.gather(ROLE_OF_FIELD[name], where, self._positions(where), series)
            batch |= self._with_mask(name, found, batch["inputs"].shape[2])
        return batch | self._about_series(site, origin, fields, series)

    def _labels(self, site: np.ndarray, origin: np.ndarray, fields: Collection[str]) -> dict[str, np.ndarray]:
        labels = self.windows.labels(site, origin, fields)
        for name in labels.keys() & {"site", "neighbour_sites"}:
            labels[name] = np.where(labels[name] < 0, -1, self.site_ids[labels[name]])
        return labels

    def _nearby(self, lookback: Cells, series: np.ndarray | None) -> tuple[Tensor, Tensor]:
        """(window, step, series, neighbour)."""
        assert self.profile.nearby is not None
        if series is None:
            others = self._tensor(self.profile.nearby)
            values, mask = (x[:, :, others.clamp(min=0)] for x in self.read(lookback))
        else:
            others = self._tensor(self.profile.nearby[series][:, None])
            values, mask = self.read(lookback, self.profile.nearby[series].clip(0))
        mask = mask & (others >= 0)
        return values * mask, mask

    def _with_mask(self, name: str, found: np.ndarray, series: int) -> Batch:
        """From an array that ends in (series, input), with NaN in gaps."""
        values = self._tensor(found)
        shape = (*values.shape[:-2], series, values.shape[-1])
        return {name: values.nan_to_num(0.0).expand(shape), f"{name}_mask": (~values.isnan()).expand(shape)}

    def _about_series(
        self, site: np.ndarray, origin: np.ndarray, fields: Collection[str], series: np.ndarray | None
    ) -> Batch:
        if not any(name in fields for name in ("series", "static", "zero", "nonnegative")):
            return {}
        if series is None:
            series = np.tile(np.arange(len(self.panel.series)), (len(site), 1))
        found = {"series": self._tensor(self.series_ids[series]), "zero": self._scaled_zero[self._tensor(series)]}
        if "nonnegative" in fields:
            found["nonnegative"] = self._tensor(np.take_along_axis(self.nonnegative(site, origin), series, axis=1))
        if "static" in fields:
            found |= self._with_mask("static", self.other_inputs.static(site, series), series.shape[1])
        return found

    @cached_property
    def _scaled_zero(self) -> Tensor:
        return self.scaler.scale(self.scaler.zero)

    def nonnegative(self, site: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """(window, series): whether forecasts stay at zero or above, since the series always has."""
        if self.profile.first_negative is None:
            return np.zeros((len(site), len(self.panel.series)), bool)
        return self.profile.first_negative[site] >= self.panel.times[origin, None].astype(np.int64)

    def targets(self, cells: Cells, series: np.ndarray | None = None) -> Batch:
        """Targets, scaled and as stored, and the mask of those that are scored."""
        scaled, mask = self.read(cells, series)
        raw = self._take(self._raw, self._rows(cells), series)
        if self.framing.null is not None:
            zero = self.scaler.zero if series is None else self.scaler.zero[self._tensor(series)][:, None]
            mask = mask & is_not_null(raw, self.framing.null + zero)
        return {"targets": scaled, "raw_targets": raw.nan_to_num_(0.0), "targets_mask": mask}


def _with_empty_row(table: Tensor) -> Tensor:
    """The cells that may not be read are gathered from this last row."""
    return torch.cat([table, table.new_zeros(1, table.shape[1])])
