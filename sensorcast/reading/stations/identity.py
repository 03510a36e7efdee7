"""Telling that ids of different schemes, such as 744860-94789, USW00094789 and JFK, name one station."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sensorcast.errors import UserError
from sensorcast.reading.delimited import read_delimited
from sensorcast.reading.finding import DataFile
from sensorcast.reading.graph import kilometres_between
from sensorcast.reading.names import listing, respell
from sensorcast.reading.stations.files import read_whole
from sensorcast.reading.stations.record import Record, merged

log = logging.getLogger("sensorcast")

NOAA_LIST = "isd-history.csv"
SAME_PLACE_KM = 3.0  # lists put one airport's station at different points of its grounds
OTHER_PLACE_KM = 50.0  # ids have been given out again, so a shared one proves nothing beyond this
UNKNOWN_ELEVATION = -999

# Each pattern's groups are named for the scheme of the number that they hold.
ID_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<usaf>[0-9A-Z]\d{5})-?(?P<wban>\d{5})",  # ISD and WEATHER-5K
        r"(?P<wmo>\d{5})0-?\d{5}",  # a USAF number that ends in 0 is a WMO number
        r"[A-Z]{2}W000(?P<wban>\d{5})",  # in GHCNh, the third letter names the scheme
        r"[A-Z]{2}M000(?P<wmo>\d{5})",
        r"[A-Z]{2}A00(?P<usaf>\d{6})",
        r"[A-Z]{2}I0000(?P<icao>[0-9A-Z]{4})",
        r"(?:ICAO-)?(?P<icao>[A-Z][0-9A-Z]{3})",
        r"(?P<wmo>\d{5})",  # Meteostat
        r"MET\d{3}.*?(?:METAR|SPECI) (?P<icao>[A-Z][0-9A-Z]{3}) .*",  # a report among ISD's remarks
    )
]
US_AIRPORT = re.compile(r"[0-9A-Z]{3}")  # Iowa leaves out the K of their ICAO codes

Key = tuple[str, str]  # a scheme, and an id in it


@dataclass(frozen=True)
class KnownStations:
    """The stations of a run."""

    ids: Sequence[str]
    coordinates: np.ndarray  # (station, 3), NaN where unknown


def id_keys(ids: Iterable[str]) -> set[Key]:
    """Every scheme's number that `ids` hold. All nines stand for none."""
    keys: set[Key] = set()
    for station in ids:
        if US_AIRPORT.fullmatch(station) and not station.isdecimal():
            keys.add(("icao", f"K{station}"))
        for pattern in ID_PATTERNS:
            if match := pattern.fullmatch(station):
                keys.update(match.groupdict().items())
    return {(scheme, number) for scheme, number in keys if number.strip("9")}


class NoaaList:
    """NOAA's list of stations in the `file` isd-history.csv, which gives their places and ICAO codes."""

    def __init__(self, file: DataFile) -> None:
        texts = ("USAF", "WBAN", "ICAO", "END")
        numbers = ("LAT", "LON", "ELEV(M)")
        wanted = {*texts, *numbers}
        sheet = read_delimited(
            read_whole(file), file.label, header=True, wanted=wanted.__contains__, text=texts.__contains__
        )
        if not {"USAF", "WBAN", *numbers} <= set(sheet.names):
            raise UserError(f"{file.label} is not NOAA's list of stations. Fetch it again from NOAA, or remove it.")
        self._sheet = sheet
        numbered = zip(self._cells("USAF"), self._cells("WBAN"), strict=True)
        self.ids = [f"{usaf:0>6}-{wban:0>5}" for usaf, wban in numbered]
        self.rows = {station: row for row, station in enumerate(self.ids)}
        self.places = np.stack([sheet.numbers(name) for name in numbers], axis=1)
        # NOAA's ways of saying that it does not know.
        self.places[(self.places[:, :2] == 0).all(axis=1), :2] = np.nan
        self.places[self.places[:, 2] <= UNKNOWN_ELEVATION, 2] = np.nan

    def place(self, station: str) -> np.ndarray | None:
        """The place of `station`, an id of any scheme. Of several entries, the one that ran last counts."""
        if station in self.rows:
            return self.places[self.rows[station]]
        rows = self._rows_of(id_keys([station]))
        return self.places[max(rows, key=self._last_days.__getitem__)] if rows else None

    def widened(self, keys: set[Key]) -> set[Key]:
        """`keys`, and the others of the entries that have one of them."""
        return keys.union(*(self._keys_of(row) for row in self._rows_of(keys)))

    def _cells(self, name: str) -> list[str]:
        if name not in self._sheet.names:
            return [""] * self._sheet.rows
        codes, distinct = self._sheet.text(name)
        return [distinct[code] for code in codes.tolist()]

    @cached_property
    def _icao_codes(self) -> list[str]:
        return self._cells("ICAO")

    @cached_property
    def _last_days(self) -> list[str]:
        return self._cells("END")

    def _keys_of(self, row: int) -> set[Key]:
        return id_keys([self.ids[row], self._icao_codes[row]])

    def _rows_of(self, keys: set[Key]) -> list[int]:
        return sorted({row for key in keys for row in self._rows_by_key.get(key, ())})

    @cached_property
    def _rows_by_key(self) -> dict[Key, list[int]]:
        rows: dict[Key, list[int]] = {}
        for row in range(len(self.ids)):
            for key in self._keys_of(row):
                rows.setdefault(key, []).append(row)
        return rows


class Matcher:
    """Gives stations the ids that a run has for them. `known` are the run's, and `noaa` may link their schemes."""

    def __init__(self, known: KnownStations, noaa: NoaaList | None) -> None:
        self.known = known
        self.noaa = noaa
        self.sites = {station: site for site, station in enumerate(known.ids)}

    def renamed(self, records: dict[str, Record], nameless: set[str], published: set[str]) -> dict[str, Record]:
        """`records` under the run's ids, in order. A station that the run does not have keeps its own.

        Args:
            records: the stations that were read, by their own ids.
            nameless: those whose id is only the name of a file.
            published: those in an agency's format, whose ids the user did not choose.
        """
        spelt = zip(records, respell(list(records), self.known.ids), strict=True)
        matches = {station: name for station, name in spelt if name in self.sites}
        for station, record in records.items():
            if station not in matches and (match := self._by_id(station, record)):
                matches[station] = match
        matches |= self._by_place({one: records[one] for one in sorted(published) if one not in matches}, matches)
        if not matches and len(records) == len(self.sites) == 1 and nameless:
            ((station, record),) = records.items()
            if not self._differs(station, record):
                matches[station] = self.known.ids[0]
        if not matches and published:
            self._require_places(records)

        sources: dict[str, list[Record]] = {}
        for station in [*matches, *(station for station in records if station not in matches)]:
            if matches.get(station, station) != station:
                log.info("%s is the run's station %s.", station, matches[station])
            sources.setdefault(matches.get(station, station), []).append(records[station])
        return {station: self._placed(station, merged(sources[station])) for station in sorted(sources)}

    @cached_property
    def _run_keys(self) -> list[set[Key]]:
        return [id_keys([station]) for station in self.known.ids]

    def _distances(self, record: Record) -> np.ndarray:
        """(run's station,) in km, NaN where either place is unknown."""
        return kilometres_between(np.array([record.place]), self.known.coordinates)[0]

    def _by_id(self, station: str, record: Record) -> str | None:
        """The run's station that has the most numbers in common with this one, if a single one does."""
        if named := sorted(record.aliases & self.sites.keys()):
            return named[0]
        own = id_keys([station, *record.aliases])
        too_far = self._distances(record) > OTHER_PLACE_KM
        for keys in (own, self.noaa.widened(own)) if self.noaa else (own,):
            shared = np.where(too_far, 0, [len(keys & theirs) for theirs in self._run_keys])
            if shared.max() > 0 and np.count_nonzero(shared == shared.max()) == 1:
                return self.known.ids[int(shared.argmax())]
        return None

    def _by_place(self, records: dict[str, Record], matches: dict[str, str]) -> dict[str, str]:
        """Pairs of which each is the only one near the other."""
        if not records:
            return {}
        near = np.array([self._distances(record) <= SAME_PLACE_KM for record in records.values()])
        near[:, [self.sites[station] for station in matches.values()]] = False
        alone = near & (near.sum(axis=0) == 1) & (near.sum(axis=1, keepdims=True) == 1)
        stations = list(records)
        pairs = {stations[row]: self.known.ids[site] for row, site in np.argwhere(alone)}
        for station, match in pairs.items():
            log.warning("%s is taken for the run's %s, since they lie within %g km.", station, match, SAME_PLACE_KM)
        return pairs

    def _differs(self, station: str, record: Record) -> bool:
        """Whether its place or its id shows that a station is not the run's only one."""
        distance = self._distances(record)[0]
        if np.isfinite(distance):
            return bool(distance > OTHER_PLACE_KM)
        return bool({scheme for scheme, _ in id_keys([station])} & {scheme for scheme, _ in self._run_keys[0]})

    def _require_places(self, records: dict[str, Record]) -> None:
        """Stations that are seen to lie elsewhere are new ones. Without places, they may be the run's after all."""
        if any(np.isfinite(self._distances(record)).any() for record in records.values()):
            return
        raise UserError(
            f"Cannot tell which of the run's stations ({listing(list(self.known.ids))}) these are: "
            f"{listing(list(records))}. Put NOAA's {NOAA_LIST} beside the files, so that their ids can be looked up. "
            "Or write the run's ids in the column of stations, or as the names of files that have no such column."
        )

    def _placed(self, station: str, record: Record) -> Record:
        """The run's own place for a station counts, since the model learnt with it."""
        return record.at(self.known.coordinates[self.sites[station]]) if station in self.sites else record
