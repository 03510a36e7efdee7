"""STID+: STID's identities and blocks, also given the same window as it was on past days and weeks.

The blocks read each window once. With `decoder_width`, they read it in the series' own terms and with its inputs
(`reading.py`), and steer a decoder that gives each lead's quantiles (`decoder.py`). Without, they read fixed summaries
of the past (`summaries.py`), and give a median and two spreads for every lead themselves.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from sensorcast.data.shape import Shape
from sensorcast.models.settings import read_settings

from .decoder import LEVELS, MEDIAN, Decoder
from .encoder import Encoder, Pointwise
from .folded import folded, folds
from .reading import Features, Reader
from .references import STATISTICS
from .settings import STIDPlusSettings
from .stid import look_up
from .summaries import Summaries, Summarised
from .window import dropped

HARMONICS = 6
LONG_HORIZON = 25  # steps. Shorter ones do better without the direct weights.
DIRECT_GAIN = 4.0  # so that those few learn sooner, and decay less, than the rest
PLAIN_INPUTS = 192  # Adam moves every weight alike, so with more inputs than this each must count for less
LEAST_SPREAD = 1e-3


def unused_fields(settings: STIDPlusSettings) -> tuple[str, ...]:
    """The arguments of `forward` that need not be gathered."""
    decodes = settings.decoder_width > 0
    used = {
        "history": settings.fold,
        "times": decodes or settings.fold,
        "known": decodes and settings.known,
        "known_history": decodes and settings.known and settings.fold,
        "past": decodes and settings.past,
        "static": decodes and settings.static,
        "nearby": decodes and settings.neighbours,
        **dict.fromkeys(("series", "zero", "nonnegative", "targets"), decodes),
    }
    return tuple(field for name, is_used in used.items() if not is_used for field in (name, f"{name}_mask"))


class STIDPlus(nn.Module):
    trains_in_bfloat16 = True
    gives_quantiles = True

    @staticmethod
    def sizes(shape: Shape) -> dict[str, Any]:
        """The settings that the data fixes."""
        same_names = ("input_len", "output_len", "fold", "seconds", "neighbours", "known", "holidays", "past", "static")
        sizes = {name: getattr(shape, name) for name in same_names}
        return sizes | {"num_nodes": shape.series, "day_of_week_size": shape.days}

    def __init__(self, config: Mapping[str, Any]) -> None:
        """`config` holds the fields of `STIDPlusSettings`."""
        super().__init__()
        self.settings = s = read_settings(STIDPlusSettings, config)
        self.unused_fields = unused_fields(s)
        self.reader = Reader(s) if s.decoder_width else Summaries(s)
        self.embedding = Pointwise(self.reader.window_features, s.width)
        has_nodes = s.if_node or not s.decoder_width
        self.node_emb = nn.Parameter(0.02 * torch.randn(s.num_nodes if has_nodes else 1, s.width))
        self.day_in_week_emb = nn.Parameter(torch.zeros(s.day_of_week_size, s.width))
        self.time_in_day = nn.Linear(2 * HARMONICS, s.width, bias=False)
        self.encoder = Encoder(s.width, s.num_layer, s.dropout, s.kernel)
        if isinstance(self.reader, Reader):
            self.levels = LEVELS
            self.head = Pointwise(s.width + STATISTICS, s.members * 2 * s.decoder_width)
            self.decoder = Decoder(s, self.reader.lead_features)
        else:
            self.head = Pointwise(s.width, 3 * s.output_len)  # the median and both spreads
            for parameter in self.head.parameters():
                nn.init.zeros_(parameter)
            # At each lead, a weight for each anchor. Long horizons rest on them.
            direct = torch.zeros(2 + self.reader.count, s.output_len, 1)
            self.direct = nn.Parameter(direct) if s.output_len >= LONG_HORIZON else None

    def time_identity(self, time_of_day: Tensor) -> Tensor:
        """(batch, width) from (batch,) fractions of the day."""
        angles = time_of_day[:, None] * (2 * math.pi * torch.arange(1, HARMONICS + 1, device=time_of_day.device))
        return self.time_in_day(torch.cat([angles.cos(), angles.sin()], dim=1))

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        inputs_timestamps: Tensor,
        times: Tensor | None = None,
        history: Tensor | None = None,
        history_mask: Tensor | None = None,
        series: Tensor | None = None,
        zero: Tensor | None = None,
        nonnegative: Tensor | None = None,
        known: Tensor | None = None,
        known_mask: Tensor | None = None,
        known_history: Tensor | None = None,
        known_history_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
        static: Tensor | None = None,
        static_mask: Tensor | None = None,
        nearby: Tensor | None = None,
        nearby_mask: Tensor | None = None,
        targets: Tensor | None = None,
        targets_mask: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The `prediction`, with its `spread` or `quantiles`. docs/new-model.md gives each argument's shape."""
        batch = {name: field for name, field in locals().items() if isinstance(field, Tensor)}
        with torch.autocast(inputs.device.type, enabled=False):  # differences need all their digits
            read = self.reader(batch)
            weight, bias = self.embedding.affine()
            weight = weight * min(1.0, PLAIN_INPUTS / weight.shape[1])
            time_of_day, weekday = inputs_timestamps[:, -1].unbind(1)
            when = bias + self.time_identity(time_of_day) + look_up(self.day_in_week_emb, weekday)
        if isinstance(self.reader, Reader):
            return self._decoded(read, weight, when, batch["series"])
        return self._whole_horizon(read, weight, when)

    def _decoded(self, read: Features, weight: Tensor, when: Tensor, series: Tensor) -> dict[str, Tensor]:
        s = self.settings
        of_window, of_leads = read.of_window.T, read.of_leads
        nodes = series.flatten() if s.if_node else torch.full_like(series.flatten(), -1)
        is_fitted = nodes >= 0
        if self.training:
            is_fitted = is_fitted & (torch.rand(len(is_fitted), device=series.device) >= s.identity_dropout)
            of_window = dropped(of_window, s.window_dropout)
            of_leads = of_leads + s.lead_noise * torch.randn_like(of_leads[:, :1])
        who = self.node_emb.index_select(0, nodes.clamp(min=0)) * is_fitted[:, None]
        z = self.encoder(of_window @ weight.T + who + when[:, None].expand(-1, series.shape[1], -1).flatten(0, 1))
        if self.training:
            z = dropped(z, s.window_dropout)
        modulation = self.head(torch.cat([z, read.view.statistics.T], dim=1)).T.contiguous()
        members = self.decoder(of_leads, modulation.unflatten(0, (s.members, 2, -1)), read.view, read.leads)

        def by_series(forecast: Tensor) -> Tensor:
            """(..., lead, sample) in units of noise, as (..., batch, lead, series) in the run's."""
            scaled = torch.addcmul(read.view.centre, forecast, read.view.noise)
            return scaled.unflatten(-1, series.shape).transpose(-2, -3)

        if self.training:  # only some leads were forecast, and each stands for its stretch of the horizon
            stretch = torch.arange(s.output_len, device=series.device) * len(read.leads) // s.output_len
            median = members.detach()[0, MEDIAN].index_select(0, stretch)
            loss = self.decoder.loss(members, read.window, read.view, read.leads)
            return {"prediction": by_series(median), "loss": loss}
        quantiles = by_series(members.mean(0))
        return {"prediction": quantiles[MEDIAN], "quantiles": quantiles}

    def _whole_horizon(self, read: Summarised, weight: Tensor, when: Tensor) -> dict[str, Tensor]:
        x = read.features.transpose(1, 2)
        if folds(x, weight, self.encoder, self.head):
            outputs = folded(x, weight, [(0, self.node_emb)], [(0, when)], self.encoder, self.head)
        else:
            outputs = self.head(self.encoder(x @ weight.T + self.node_emb + when[:, None]))
        change, below, above = outputs.float().transpose(1, 2).chunk(3, dim=1)
        prediction = read.last + change
        if self.direct is not None:
            weights = (DIRECT_GAIN * self.direct).split([anchors.shape[1] for anchors in read.anchors])
            for lead_weights, anchors in zip(weights, read.anchors, strict=True):
                prediction = prediction + (lead_weights * anchors).sum(1)
        return {"prediction": prediction, "spread": softplus(torch.stack([below, above]) - 1) + LEAST_SPREAD}
