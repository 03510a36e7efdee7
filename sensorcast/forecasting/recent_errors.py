"""Keeping intervals right as a run ages, by the errors of forecasts for rows that its weights never saw."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.batches import Batches
from sensorcast.metrics.calibration import INTERVAL, Calibration
from sensorcast.metrics.distribution import Distribution
from sensorcast.metrics.tally import Outcome
from sensorcast.metrics.widths import Misses, cases_per_value

# Earlier forecasts are laid end to end over about this many steps. Errors that an update has kept fade over as many.
RECENT_STEPS = 672
FEWEST_RECENT, MOST_RECENT = 2, 128  # forecasts of each series
ROWS_AT_PREDICT = 400  # forecasts of one series in all. More series need fewer each, since they pool their errors
ROWS_AT_UPDATE = 10_000


def steps_back(horizon: int, unseen_steps: int, affordable: int) -> list[int]:
    """How far before the origin each earlier forecast starts, for a model that has not seen the last `unseen_steps`."""
    wanted = np.clip(min(RECENT_STEPS // horizon, affordable), FEWEST_RECENT, MOST_RECENT)
    reaching_unseen = -(-unseen_steps // horizon)
    return [horizon * (1 + earlier) for earlier in range(min(wanted, reaching_unseen))]


class RecentErrors:
    """The misses of each site's and series' 80% interval, starting from the (2, site, series, bin) counts `kept`."""

    def __init__(self, batches: Batches, kept: np.ndarray | None, unseen_steps: int) -> None:
        self.batches = batches
        self.sites = len(batches.panel.values)
        self.misses = Misses(batches.scaler.std, self.sites)
        self.counts = self.misses.sums["counts"].view(2, self.sites, len(batches.panel.series), -1)
        if kept is not None:
            _, sites, series, _ = np.minimum(kept.shape, self.counts.shape)
            faded = kept[:, :sites, :series] * np.exp(-max(unseen_steps, 0) / RECENT_STEPS)
            self.counts[:, :sites, :series] = torch.from_numpy(faded)

    def add(
        self,
        earlier: Distribution,
        calibration: Calibration,
        site: np.ndarray,
        origin: np.ndarray,
        after: np.datetime64,
    ) -> None:
        """Count the forecasts `earlier`, made at `site` and `origin`, for their steps later than `after`."""
        batches = self.batches
        cells = batches.windows.targets(site, origin, batches.framing.output_len)
        truth = batches.targets(cells._replace(usable=cells.usable & (batches.panel.times[cells.step] > after)))
        _, lookback_mask = batches.read(batches.windows.cells(site, origin, (), origin)["inputs"])
        low, high = calibration.quantiles(replace(earlier, lowest=None, highest=None), INTERVAL)
        interval = Distribution.of_spread(earlier.median, torch.stack([earlier.median - low, high - earlier.median]))
        outcome = Outcome(
            number=0,
            site=torch.from_numpy(site),
            slot=torch.from_numpy(origin),
            inputs=lookback_mask,
            prediction=earlier.median,
            targets=truth["raw_targets"],
            mask=truth["targets_mask"] & lookback_mask.any(1, keepdim=True),
            distribution=replace(interval, lowest=earlier.lowest, highest=earlier.highest),
        )
        self.misses.add(outcome)

    def factors(self) -> Tensor:
        """(2, site, 1, series): how much wider each interval should have been, below and above the median."""
        horizon = self.batches.framing.output_len
        factors = self.misses.factors_wanted(cases_per_value(horizon, stride=horizon))
        return torch.tensor(factors, dtype=torch.float32).view(2, self.sites, 1, -1)
