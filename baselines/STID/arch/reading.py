"""From a batch to all that STID's blocks and the decoder read."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY

from .inputs import Calendar, KnownInputs, NearbySeries, PastInputs, StaticInputs, weekday_of
from .references import LEAD_FEATURES, References, View
from .settings import STIDPlusSettings
from .variety import Variety
from .window import Masked, Window, by_sample, masked, masked_inputs


class Features(NamedTuple):
    window: Window
    view: View
    leads: Tensor  # (lead,) the places in the horizon that are forecast
    of_window: Tensor  # (feature, sample)
    of_leads: Tensor  # (feature, lead, sample)


class Reader(nn.Module):
    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.settings = settings
        self.known = KnownInputs(settings) if settings.known else None
        self.past = PastInputs(settings) if settings.past else None
        self.static = StaticInputs(settings) if settings.static else None
        self.nearby = NearbySeries(settings) if settings.neighbours else None
        self.references = References(settings, self.known.count if self.known else 0)
        self.calendar = Calendar(settings)
        self.variety = Variety(settings)
        parts = [self.references, self.known, self.past, self.static, self.nearby]
        self.window_features = sum(part.window_features for part in parts if part)
        self.lead_features = LEAD_FEATURES + sum(part.lead_features for part in (self.calendar, self.known) if part)

    def _leads(self, device: torch.device) -> Tensor:
        """Neighbouring leads teach much the same, so training draws one from each stretch of the horizon."""
        horizon, drawn = self.settings.output_len, self.settings.training_leads
        if not (self.training and 0 < drawn < horizon):
            return torch.arange(horizon, device=device)
        stretches = torch.arange(drawn, device=device) * horizon
        return (stretches + torch.randint(horizon, (drawn,), device=device)) // drawn

    def _window(self, batch: Mapping[str, Tensor]) -> Window:
        lookback = masked(batch["inputs"], batch["inputs_mask"])
        if self.settings.fold:
            rows = masked(batch["history"], batch["history_mask"])
        else:
            steps = self.settings.input_len + self.settings.output_len
            rows = Masked(*[lookback.values.new_zeros(1, steps, lookback.values.shape[1])] * 2)
        targets = masked(batch["targets"], batch["targets_mask"]) if self.training else lookback
        window = Window(lookback, rows, targets, batch["zero"].flatten(), batch["nonnegative"].flatten().float())
        return self.variety(window) if self.training else window

    def _known_history(self, batch: Mapping[str, Tensor], known: Masked, leads: Tensor) -> Masked:
        if not self.settings.fold:
            return Masked(*[torch.zeros_like(known.values[:, None, :1])] * 2)
        return masked_inputs(*(batch[name].index_select(2, leads) for name in ("known_history", "known_history_mask")))

    def forward(self, batch: Mapping[str, Tensor]) -> Features:
        """`batch` holds the arguments of `STIDPlus.forward`."""
        settings = self.settings
        window = self._window(batch)
        leads = self._leads(window.zero.device)
        times = by_sample(batch["times"][:, settings.input_len :, None].expand(-1, -1, batch["inputs"].shape[2]))
        weekday = weekday_of(times[min(settings.output_len, DAY // settings.seconds) // 2])

        if self.known:
            known = masked_inputs(batch["known"], batch["known_mask"])
            compared = self.known.compare(known, self._known_history(batch, known, leads), leads)
            view = self.references(window, leads, weekday, compared.changes.abs().mean(2))
            known_of_window, known_of_leads = self.known(known, compared, view, leads)
            of_window = [view.window_features, known_of_window]
            of_leads = [view.lead_features, known_of_leads]
        else:
            view = self.references(window, leads, weekday, None)
            of_window = [view.window_features]
            of_leads = [view.lead_features]

        if self.calendar.lead_features:
            of_leads.append(self.calendar(times.index_select(0, leads)))
        if self.past:
            of_window.append(self.past(masked_inputs(batch["past"], batch["past_mask"])))
        if self.static:
            of_window.append(self.static(masked_inputs(batch["static"], batch["static_mask"])))
        if self.nearby:
            of_window.append(self.nearby(masked_inputs(batch["nearby"], batch["nearby_mask"]), view))
        return Features(window, view, leads, torch.cat(of_window), torch.cat(of_leads))
