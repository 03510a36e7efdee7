"""Whole batches, gathered on the device."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.panel import Panel
from sensorcast.data.scaling import Scaler, fill_gaps, is_not_null
from sensorcast.data.statistics import Scaling
from sensorcast.data.windows import Cells, Windows

Batch = dict[str, Tensor]
PRESCALED_CELLS = 2**26  # smaller records are scaled once; larger ones batch by batch, and stay mapped
MOST_HIDDEN = 0.9


@dataclass(frozen=True)
class Hiding:
    """Hides look-back cells at random. What is hidden depends on the window alone, not on its batch or rank."""

    seed: tuple[int, ...]
    windows: float  # the share of windows that lose any
    cells: float | None = None  # the share that each loses; None draws one up to MOST_HIDDEN

    def _draws(self, site: np.ndarray, origin: np.ndarray) -> np.ndarray:
        salt = np.random.default_rng(self.seed).random()
        return (salt + origin * 0.6180339887498949 + site * 0.7548776662466927) % 1  # even over any run of windows

    def shortened(self, history: Cells, site: np.ndarray, origin: np.ndarray, ages: tuple[int, int]) -> Cells:
        """As many other windows forget all before some age, as they would at a `predict` on recent data alone."""
        share = (1 - self._draws(site, origin)) / self.windows
        age = np.where(share < 1, ages[0] * (ages[1] / ages[0]) ** share.clip(max=1), np.inf)
        return history._replace(usable=history.usable & (history.step >= (origin - age)[:, None, None]))

    def kept(self, site: np.ndarray, origin: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        kept, draws = np.ones(shape, bool), self._draws(site, origin)
        for row in np.flatnonzero(draws < self.windows):
            random = np.random.default_rng([*self.seed, len(shape), site[row], origin[row]])
            share = MOST_HIDDEN * draws[row] / self.windows if self.cells is None else self.cells
            kept[row] = random.random(shape[1:], np.float32) >= share
        return kept


class Batches:
    def __init__(self, panel: Panel, windows: Windows, scaling: Scaling, device: torch.device) -> None:
        self.panel, self.windows, self.framing, self.device = panel, windows, windows.framing, device
        self.scaler = Scaler(scaling, self.framing).to(device)
        flat = (torch.from_numpy(x.reshape(-1, len(panel.series))) for x in (panel.values, panel.observed))
        fits = device.type == "cpu" or 4 * panel.values.nbytes < torch.cuda.mem_get_info(device)[0]
        self._raw, self._observed = (x.to(device) if fits else x for x in flat)
        self._ready: tuple[Tensor, ...] | None = None
        self.has_gaps = True
        if fits and panel.values.size <= PRESCALED_CELLS:
            scaled, mask = self.scaler(self._raw, self._raw.isfinite() if self.framing.filled else self._observed)
            self.has_gaps = not bool(mask.all())
            # One more row, empty, for the cells that may not be read.
            self._ready = tuple(torch.cat([x, x.new_zeros(1, x.shape[1])]) for x in (scaled, mask))
        elif not panel.schema.sites and not self.framing.null_is_gap:
            self.has_gaps = not panel.observed.all()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def _rows(self, cells: Cells) -> np.ndarray:
        step = cells.step.clip(0, self.panel.steps - 1)
        position = step if self.panel.positions is None else self.panel.positions[step]
        return cells.site.clip(0) * self.panel.values.shape[1] + position

    def _take(self, table: Tensor, rows: np.ndarray) -> Tensor:
        index = torch.from_numpy(rows.reshape(-1)).to(table.device, non_blocking=True)
        return table.index_select(0, index).view(*rows.shape, -1).to(self.device, non_blocking=True)

    def read(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """Scaled values, zero where missing or not usable, and their mask."""
        rows = self._rows(cells)
        if self._ready is not None:
            rows = np.where(cells.usable, rows, len(self._raw))
            return self._take(self._ready[0], rows), self._take(self._ready[1], rows)
        raw = self._take(self._raw, rows)
        observed = raw.isfinite() if self.framing.filled else self._take(self._observed, rows)
        return self.scaler(raw, observed & self._tensor(cells.usable)[..., None])

    def inputs(
        self,
        site: np.ndarray,
        origin: np.ndarray,
        fields: Collection[str],
        hiding: Hiding | None = None,
        member: int = 0,
        forecast: Tensor | None = None,
    ) -> Batch:
        """What a model that asks for `fields` is given. The window moves on past `forecast`, its output so far."""
        done = 0 if forecast is None else forecast.shape[1]
        batch = {name: self._tensor(x) for name, x in self.windows.labels(site, origin + done, fields).items()}
        cells = self.windows.cells(site, origin + done, fields, origin, member)
        if hiding and hiding.cells is None and "history" in cells and not self.framing.chained:
            ages = self.framing.lookback, self.framing.reach(self.panel.clock)
            cells["history"] = hiding.shortened(cells["history"], site, origin, ages)
        for name, where in cells.items():
            values, mask = self.read(where)
            if hiding and name != "history":
                kept = self._tensor(hiding.kept(site, origin, tuple(mask.shape)))
                mask = mask & (kept.roll(-done, dims=-2) if done else kept)
                values = values * mask
            batch[name], batch[f"{name}_mask"] = values, mask
        if forecast is not None:
            own = min(done, self.framing.lookback)
            batch["inputs"][:, -own:], batch["inputs_mask"][:, -own:] = forecast[:, -own:], True
        if "inputs_mask" not in fields and (self.has_gaps or hiding or not cells["inputs"].usable.all()):
            batch["inputs"] = fill_gaps(batch["inputs"], batch["inputs_mask"])
        return batch

    def targets(self, cells: Cells) -> Batch:
        """Targets, scaled and raw, and the mask of those that are scored."""
        scaled, mask = self.read(cells)
        raw = self._take(self._raw, self._rows(cells))
        if self.framing.null is not None:
            mask = mask & is_not_null(raw, self.framing.null)
        return {"targets": scaled, "raw_targets": raw.nan_to_num_(0.0), "targets_mask": mask}
