"""Choosing stations by id, by a box on the map, or by count."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral

import numpy as np

from sensorcast.errors import UserError, unknown

log = logging.getLogger("sensorcast")

# South, north, west, east. The TSSM paper names these regions and gives no bounds.
BOXES = {"Africa": (-35.0, 37.5, -18.0, 52.0), "South America": (-56.0, 13.0, -82.0, -34.0)}


@dataclass(frozen=True)
class Selection:
    """The stations among `ids` that lie in `box`, thinned to `count`. They always come in the order of their ids."""

    ids: Sequence[str] | None = None
    count: int | None = None
    box: Sequence[float] | str | None = None  # a name in BOXES, or south, north, west, east

    def __post_init__(self) -> None:
        # Equal choices must compare equal however they were written, since they name the store's folder.
        if self.ids is not None:
            ids = [self.ids] if isinstance(self.ids, str | Integral) else self.ids
            object.__setattr__(self, "ids", tuple(sorted({str(station) for station in ids})))
            if not self.ids:
                raise UserError("The list of stations is empty. Name at least one, or leave it out to take all.")
        if self.count is not None:
            if not isinstance(self.count, Integral) or self.count < 1:
                raise UserError(f"The station count must be a whole number from 1 up, not {self.count!r}.")
            object.__setattr__(self, "count", int(self.count))
        if self.box is not None:
            object.__setattr__(self, "box", _bounds(self.box))

    @property
    def key(self) -> str:
        """Names the selection's store."""
        return hashlib.sha256(repr((self.ids, self.count, self.box)).encode()).hexdigest()[:12]

    def choose(self, available: Sequence[str], places: Mapping[str, np.ndarray]) -> list[str]:
        """The chosen among the `available` ids. `places` has the latitude and longitude of those that are known."""
        absent = sorted(set(self.ids or ()) - set(available))
        if absent:
            near = get_close_matches(absent[0], available, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"Its ids look like {available[0]}."
            more = f" or {len(absent) - 1} more of those named" if len(absent) > 1 else ""
            raise UserError(f"The data has no station {absent[0]!r}{more}. {hint}")
        chosen = sorted(self.ids or available)
        if self.box is not None:
            chosen = _inside(chosen, places, _bounds(self.box))
        if self.count is None:
            return chosen
        if self.count > len(chosen):
            raise UserError(f"Cannot choose {self.count} stations from {len(chosen)}. Lower the count.")
        # Ids are handed out by region, so even steps through them cover the map.
        middles = ((2 * part + 1) * len(chosen) // (2 * self.count) for part in range(self.count))
        return [chosen[middle] for middle in middles]


def _bounds(box: Sequence[float] | str) -> tuple[float, float, float, float]:
    if isinstance(box, str) and "," not in box:
        for name, edges in BOXES.items():
            if name.lower().replace(" ", "") == "".join(filter(str.isalpha, box.lower())):
                return edges
        raise unknown("box", box, BOXES)
    wrong = UserError(
        f"The box {box!r} must be south, north, west, east in degrees, with south below north, "
        f"or one of: {', '.join(BOXES)}."
    )
    try:
        south, north, west, east = (float(edge) for edge in (box.split(",") if isinstance(box, str) else box))
    except (TypeError, ValueError) as error:
        raise wrong from error
    if not (-90 <= south <= north <= 90 and -180 <= west <= 360 and -180 <= east <= 360):
        raise wrong
    return south, north, west, east


def _inside(ids: list[str], places: Mapping[str, np.ndarray], box: tuple[float, float, float, float]) -> list[str]:
    south, north, west, east = box
    located = [station for station in ids if station in places and np.isfinite(places[station][:2]).all()]
    if not located:
        raise UserError("A box needs coordinates. Put meta_info.json or isd-history.csv beside the station files.")
    if len(located) < len(ids):
        log.warning("%d stations have no listed coordinates and are left out of the box.", len(ids) - len(located))
    width = 360 if east - west >= 360 else (east - west) % 360  # measured eastward, so it may cross the date line
    chosen = [one for one in located if south <= places[one][0] <= north and (places[one][1] - west) % 360 <= width]
    if not chosen:
        raise UserError(
            f"None of the {len(ids)} stations lies between latitudes {south:g} and {north:g} "
            f"and longitudes {west:g} and {east:g}. Widen the box."
        )
    return chosen


EVERY_STATION = Selection()
