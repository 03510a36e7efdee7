"""Made 3edfdf4.zip, a data folder of synthetic sets. Run it with the Python of a checkout of that commit."""

import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.data.catalogue import CATALOGUE
from sensorcast.data.stations import Selection, open_stations
from sensorcast.data.stations.synthetic import write_stations
from sensorcast.data.tabular.prepare import open_table, prepare_table

data = Path(tempfile.mkdtemp())
os.environ["SENSORCAST_DATA"] = str(data)
raw = data / "raw_data"
values = np.random.default_rng(0).integers(0, 200, (60, 3)) / 4
values[5, 1] = np.nan

for name in ("PEMS08", "METR-LA"):
    CATALOGUE[name] = replace(CATALOGUE[name], steps=60, series=3)
    (raw / name).mkdir(parents=True)
np.savez(raw / "PEMS08/PEMS08.npz", data=values)
(raw / "PEMS08/PEMS08.csv").write_text("from,to,cost\n0,1,5.5\n2,1,7.0\n")
times = pd.date_range("2012-03-01", periods=60, freq="5min")
pd.DataFrame(values, times, ["700", "701", "702"]).to_csv(raw / "METR-LA/METR-LA.csv")
prepare_table("PEMS08", basicts=True)

# Two days on either side of the end of training. A zip's stamps, unlike a folder's, outlast a copy.
stations = write_stations(tempfile.mkdtemp(), 2, first_year=2021, years=2)
for file in (stations / "global_weather_stations").iterdir():
    header, *rows = file.read_text().splitlines()
    file.write_text("\n".join([header, *rows[8760 - 48 : 8760 + 48]]))
(stations / "percentile.json").write_text(json.dumps({"S0000199999.csv": np.ones((5, 8)).tolist()}))
shutil.make_archive(str(raw / "Weather5K"), "zip", stations)

panels = {
    "PEMS08": open_table("PEMS08"),
    "METR-LA": open_table("METR-LA"),
    "Weather5K": open_stations("Weather5K"),
    "one station": open_stations("Weather5K", Selection(count=1)),
}
facts = {
    name: {"fingerprint": panel.fingerprint, "sum": float(panel.values[panel.observed].sum(dtype=float))}
    for name, panel in panels.items()
}
(data / "facts.json").write_text(json.dumps(facts))
shutil.make_archive(str(Path(__file__).parent / "3edfdf4"), "zip", data)
