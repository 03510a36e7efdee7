"""A forecast as the weighted mean of two models' quantiles."""

from dataclasses import replace

import torch
from torch import Tensor

from sensorcast.forecasting.member import Outlook
from sensorcast.metrics.calibration import Calibration, normal_table
from sensorcast.metrics.distribution import Distribution, normal_multiples

KNOTS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def knots_of(outlook: Outlook) -> Tensor | None:
    """(KNOTS, window, lead, series), or None for a model that gives one forecast."""
    if outlook.calibration is None or outlook.distribution is None:
        return None
    return outlook.calibration.quantiles(outlook.distribution, KNOTS)


def like_own(other: Tensor, own: Tensor) -> Tensor:
    """`other` on the last three axes of `own`, whose values stand in for sites and series that `other` lacks."""
    whole = own.clone()
    sites, _, series = other.shape[-3:]
    whole[..., :sites, :, :series] = other[..., : own.shape[-3], :, : own.shape[-1]]
    return whole


def blended(own: Outlook, partner: Outlook, weight: Tensor | float) -> Outlook:
    """`weight` is the partner's. One that gives no quantiles moves those of `own` along with its median."""
    partner_prediction = like_own(partner.prediction, own.prediction)
    prediction = own.prediction + weight * (partner_prediction - own.prediction)
    own_knots, partner_knots = knots_of(own), knots_of(partner)
    if own_knots is None or own.distribution is None or own.calibration is None:
        return Outlook(prediction, None, None)
    shifted = own_knots + (partner_prediction - own.prediction)
    partner_knots = shifted if partner_knots is None else like_own(partner_knots, own_knots)
    knots = own_knots + weight * (partner_knots - own_knots)
    offsets = torch.cummax(knots - knots[KNOTS.index(0.5)], dim=0).values  # rounding must not make knots cross
    distribution: Distribution = replace(
        own.distribution, median=prediction, offsets=offsets, places=normal_multiples(KNOTS)
    )
    return Outlook(prediction, distribution, Calibration(normal_table(1), own.calibration.cutoffs))
