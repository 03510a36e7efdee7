"""Both models, briefly, on synthetic data. It needs no network."""

import logging
import tempfile
from pathlib import Path

from sensorcast.datasets.stations.synthetic import write_stations
from sensorcast.datasets.synthetic import sensor_table
from sensorcast.errors import UserError
from sensorcast.files import make_folder, write_text
from sensorcast.forecasting.fitting import fit

log = logging.getLogger("sensorcast")
METERS, STATIONS = "synthetic_meters.csv", "synthetic_stations"
# Compiling the fast kernels would take longer than these runs do.
BRIEF = {"TRAIN.NUM_EPOCHS": 2, "MODEL.PARAM.kernel": "twin", "TRAIN.OPTIM.PARAM.lr": 0.01}
SMALL_STID = {"TRAIN.STEPS_PER_EPOCH": 150, "TRAIN.DATA.BATCH_SIZE": 16, "MODEL.PARAM.num_layer": 1}
SMALL_TSSM = {
    "TRAIN.STEPS_PER_EPOCH": 250,
    "TRAIN.DATA.BATCH_SIZE": 8,
    "MODEL.PARAM.dim": 16,
    "MODEL.PARAM.states": 4,
    "MODEL.PARAM.levels": 1,
    "VAL.STRIDE": 53,
    "TEST.STRIDE": 23,
}


def run_demo(out: Path | None) -> None:
    if out is None:
        with tempfile.TemporaryDirectory(prefix="sensorcast-demo-") as folder:
            return run_demo(Path(folder))
    if any(make_folder(out).iterdir()) and not (out / METERS).exists():
        raise UserError(f"{out} is not empty. Choose a new folder for the demo.")
    log.info("STID on synthetic data: 8 generated meters, 24 hours ahead.")
    if not (out / METERS).exists():  # the user may have edited an earlier demo's data
        write_text(out / METERS, sensor_table(8, 24 * 7 * 12).to_csv())
    stid = fit(out / METERS, 24, out / "stid", model="STID", settings=BRIEF | SMALL_STID)
    log.info("\nTSSM on synthetic data: 3 generated weather stations over 4 years, 24 hours ahead.")
    if not (out / STATIONS).exists():
        write_stations(out / STATIONS, stations=3, first_year=2020, years=4)
    tssm = fit(out / STATIONS, 24, out / "tssm", model="TSSM", settings=BRIEF | SMALL_TSSM)
    log.info("\nTest MAE on synthetic data. These scores say nothing about real data.")
    log.info("\n%s\n\n%s", *(one.scores.round(2).to_string() for one in (stid, tssm)))
