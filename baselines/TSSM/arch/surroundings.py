"""What TSSM+ knows of a station's place: the sun, the wind as a vector, and the weather around it."""

import math

import torch
from torch import Tensor

from sensorcast.data.clock import DAY
from sensorcast.data.scaling import fill_gaps
from sensorcast.models.climatology import YEAR

DEGREE = math.pi / 180
DEGREE_KM, SCALE_KM = 111.2, 100.0
CALM = 1.5  # m/s. Records give no direction for a lighter wind
ROUNDS = 3  # of alternating least squares
LEAST_REACH = 0.5  # in squared scale lengths
LEAST_WEIGHT = 1e-3  # a feature that only far stations have fades to zero
ABSENT = -1e9  # a logit that gives no weight
SLOPE_PENALTY = 0.3  # in squared scale lengths: two close stations do not make a steep slope


def waves(angle: Tensor, harmonics: int = 1) -> Tensor:
    angles = angle[..., None] * torch.arange(1, harmonics + 1, device=angle.device)
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


def solar_angle(times: Tensor, longitude: Tensor) -> Tensor:
    """Local solar time as an angle, from UTC seconds."""
    return (times % DAY).float() * (2 * math.pi / DAY) + longitude * DEGREE


def season_angle(times: Tensor) -> Tensor:
    return (times % YEAR).float() * (2 * math.pi / YEAR)


def wind_vector(direction: Tensor, rate: Tensor, has_direction: Tensor, has_rate: Tensor) -> tuple[Tensor, Tensor]:
    """North and east parts on a new last axis, and their mask. A rate with no direction is a calm, in any record."""
    known = has_rate & (has_direction | (rate < CALM))
    vector = waves(direction * DEGREE) * (rate * (has_rate & has_direction))[..., None]
    return vector, torch.stack([known, known], dim=-1)


def fill_from_each_other(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Fill (batch, station, hour, channel) gaps, which hold zeros, as the region's value plus the station's offset.

    Also returns which stations had any value, with the hour axis kept.
    """
    weight = mask.to(values.dtype)
    by_hour, by_station = weight.sum(1, keepdim=True), weight.sum(2, keepdim=True)
    hour_totals, station_totals = values.sum(1, keepdim=True), values.sum(2, keepdim=True)
    offset = torch.zeros_like(by_station)
    for _ in range(ROUNDS):
        region = (hour_totals - (offset * weight).sum(1, keepdim=True)) / by_hour.clamp(min=1)
        offset = (station_totals - (region * weight).sum(2, keepdim=True)) / by_station.clamp(min=1)
    region = fill_gaps(region[:, 0], by_hour[:, 0] > 0)[:, None]
    return torch.addcmul(values, 1 - weight, region + offset), by_station > 0


def offsets(place: Tensor, places: Tensor) -> Tensor:
    """(batch, station, 2): how far `places` lie north and east of `place` (batch, 3), in units of SCALE_KM."""
    turn = (places[..., 1] - place[:, None, 1] + 180) % 360 - 180
    north = places[..., 0] - place[:, None, 0]
    east = turn * (place[:, None, 0] * DEGREE).cos()
    return torch.stack([north, east], dim=-1) * (DEGREE_KM / SCALE_KM)


def local_plane(values: Tensor, mask: Tensor, apart: Tensor) -> Tensor:
    """A plane through (batch, station, feature) values at the offsets `apart`: their mean, east slope, north slope.

    It does not depend on the order or the number of stations, and with none it is zero.
    """
    y, x = apart.unbind(-1)
    basis = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], dim=1)
    count, sx, sy, sxx, sxy, syy = (basis @ mask.to(values.dtype)).unbind(1)
    total, svx, svy = (basis[:, :3] @ values).unbind(1)
    count = count.clamp(min=1)
    mean = total / count
    xx, yy = sxx - sx * sx / count + SLOPE_PENALTY, syy - sy * sy / count + SLOPE_PENALTY
    xy, vx, vy = sxy - sx * sy / count, svx - sx * mean, svy - sy * mean
    determinant = xx * yy - xy * xy
    return torch.stack([mean, (vx * yy - vy * xy) / determinant, (vy * xx - vx * xy) / determinant], dim=1)


def upwind_means(values: Tensor, mask: Tensor, apart: Tensor, sources: Tensor, widths: Tensor) -> Tensor:
    """(batch, source, feature): means of the stations' values, each weighed by closeness to a source of the weather.

    Args:
        values: (batch, station, feature), with a `mask` of ones and zeros.
        apart: (batch, station, 2), from `offsets`.
        sources: (batch, source, 2), in the same terms.
        widths: (source,), each bell's squared width as a share of the stations' mean squared distance.
    """
    present = mask.amax(-1)
    reach = (apart.square().sum(-1) * present).sum(1) / present.sum(1).clamp(min=1) + LEAST_REACH
    distances = (apart[:, None] - sources[:, :, None]).square().sum(-1)
    closeness = -distances / (reach[:, None, None] * widths[:, None])
    weights = torch.where(present[:, None] > 0, closeness, ABSENT).softmax(-1)
    return (weights @ (values * mask)) / (weights @ mask + LEAST_WEIGHT)
