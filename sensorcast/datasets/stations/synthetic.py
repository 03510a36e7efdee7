"""Generated stations, for the demo, the tests and runs at full size."""

from pathlib import Path

import numpy as np

from sensorcast.datasets.stations.arrays import StationArrays
from sensorcast.datasets.stations.prepare import publish_arrays
from sensorcast.datasets.store import locked
from sensorcast.files import atomic, write_json, write_text
from sensorcast.reading.stations.panel import Listed, StationYears, each_station, facts_of
from sensorcast.reading.stations.record import VARIABLES, Record, first_hour, hourly_times
from sensorcast.reading.stations.source import SYNTHETIC_MARK
from sensorcast.reading.stations.weather5k import PLACES_FILE, STATION_FOLDER

HELD_OUT_YEARS = 2  # one for validation and one for the test
DISTINCT = 32  # a generated store repeats this many records, so that its time goes on writing alone


def generate(number: int, years: range, seed: int = 0) -> Record:
    """The station with this `number` and `seed`, over `years`.

    It has seasons, days, weather that lingers, and gaps that are filled as WEATHER-5K fills them.
    """
    random = np.random.default_rng([seed, number])
    latitude, longitude, elevation = np.round(random.uniform([-55, -180, 0], [65, 180, 900]), 2).tolist()
    hours = np.arange(first_hour(years.start), first_hour(years.stop))

    def weather(memory: float) -> np.ndarray:
        """Red noise of unit variance that forgets over `memory` hours."""
        kept = np.exp(-1 / memory)
        size = 1 << len(hours).bit_length()
        response = np.sqrt(1 - kept**2) / (1 - kept * np.exp(-2j * np.pi * np.fft.rfftfreq(size)))
        return np.fft.irfft(np.fft.rfft(random.standard_normal(size)) * response)[: len(hours)]

    season = -np.cos(2 * np.pi * (hours / 24 - 20) / 365.2425) * latitude / 5
    day = np.cos(2 * np.pi * (hours + longitude / 15 - 15) / 24)
    pressure = weather(memory=90)
    east = 1.5 + 3 * weather(memory=30)
    north = 3 * weather(memory=30)
    mild = 28 - abs(latitude) / 3 - elevation / 150 + season + 2.5 * weather(60) - 0.3 * north
    temperature = mild + 4 * day
    dew = np.minimum(temperature, mild - 4 - pressure + weather(12))
    angle = np.round(np.degrees(np.arctan2(-east, -north)) % 360, -1)
    speed = np.hypot(east, north) * (1 + 0.2 * day)
    values = np.round([temperature, dew, angle, speed, 1014 + 8 * pressure], 1).astype(np.float32)
    observed = random.random(values.shape) > 0.005
    for start in random.integers(len(hours), size=3 * len(years)):
        observed[:, start : start + random.integers(1, 36)] = False
    for row, seen in zip(values, observed, strict=True):
        row[~seen] = np.interp(hours[~seen], hours[seen], row[seen]).round(1)
    return Record(int(hours[0]), values, observed, (latitude, longitude, elevation))


def station_ids(count: int) -> list[str]:
    """The ids of the first `count` generated stations."""
    return [f"S{number:05d}99999" for number in range(count)]


def write_stations(folder: str | Path, stations: int, first_year: int, years: int, seed: int = 0) -> Path:
    """Write generated stations in the WEATHER-5K layout, and return their folder.

    Args:
        folder: where to write them.
        stations: how many.
        first_year: the year in which their records begin.
        years: how long the records are.
        seed: another gives other stations.
    """
    import pyarrow as pa
    import pyarrow.csv

    root = Path(folder)
    ids = station_ids(stations)
    masks = pa.array([f"[{' '.join(f'{code:05b}')}]" for code in range(32)])

    def write(station: str) -> dict[str, float]:
        record = generate(ids.index(station), range(first_year, first_year + years), seed)
        latitude, longitude, elevation = record.place
        times = hourly_times(record.start, record.stop)
        columns = {
            "DATE": times,
            "LONGITUDE": np.full(len(times), longitude),
            "LATITUDE": np.full(len(times), latitude),
            **dict(zip(VARIABLES, record.values, strict=True)),
            "MASK": masks.take(np.array([16, 8, 4, 2, 1]) @ record.observed),
            "TIME_DIFF": np.zeros(len(times), int),
        }
        with atomic(root / STATION_FOLDER / f"{station}.csv") as scratch, scratch.open("wb") as file:
            file.write(",".join(columns).encode() + b"\n")
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
        valid = round(float(record.observed.mean()), 4)
        return {"latitude": latitude, "longitude": longitude, "ELEVATION": elevation, "valid_percent": valid}

    write_text(root / SYNTHETIC_MARK, "These stations are generated. They are not observations.\n")
    described = each_station(write, ids, "Generating stations")
    write_json(root / PLACES_FILE, {f"{one}.csv": entry for one, entry in zip(ids, described, strict=True)})
    return root


def write_store(folder: str | Path, stations: int, years: int = 10, first_year: int = 2014, seed: int = 0) -> Path:
    """Write a generated store with no CSVs. The arguments are those of `write_stations`.

    Its statistics leave out the last two years, if it has more than two.
    """
    store = Path(folder)
    span = range(first_year, first_year + years)
    training_stop = first_hour(span.stop - HELD_OUT_YEARS) if years > HELD_OUT_YEARS else None
    records = [generate(number, span, seed) for number in range(min(stations, DISTINCT))]
    contents = [(record, facts_of(record, training_stop)) for record in records]
    ids = station_ids(stations)
    with locked(store):
        arrays = StationArrays.create(store, StationYears(ids, span, training_stop))
        each_station(lambda one: arrays.put(one, *contents[arrays.sites[one] % DISTINCT]), ids, "Generating a store")
        publish_arrays(arrays, Listed.nowhere("Synthetic", stations, synthetic=True), {"stations": "generated"})
    return store
