"""What the core knows of this folder."""

from typing import Any

from sensorcast.data.shape import Shape
from sensorcast.families import Entry, Family, Study

from .recipe import long_model, plus_model, traffic_model

ROWS_PER_STEP = 4096


def _budget(shape: Shape) -> dict[str, Any]:
    wanted = min(max(2 * shape.output_len, 24), 512)
    batch = min(64, max(4, ROWS_PER_STEP // shape.series))
    return {
        "DATASET.PARAM.input_len": max(1, min(wanted, shape.training_steps // 4)),
        "TRAIN.NUM_EPOCHS": 12,
        "TRAIN.STEPS_PER_EPOCH": min(500, max(25, shape.training_steps // batch)),
        "TRAIN.DATA.BATCH_SIZE": batch,
        "TRAIN.EARLY_STOPPING_PATIENCE": 4,
    }


ABLATION = [
    Entry("STID", "STID"),
    Entry("no node identity", "STID", {"MODEL.PARAM.if_node": False}),
    Entry("no time of day", "STID", {"MODEL.PARAM.if_T_i_D": False}),
    Entry("no day of week", "STID", {"MODEL.PARAM.if_D_i_W": False}),
]

_PAPER = {  # MAE, RMSE and MAPE of STID, and the MAE of HI
    "PEMS04": (18.29, 29.82, 0.1249, 42.36),
    "PEMS07": (19.54, 32.85, 0.0825, 49.04),
    "PEMS08": (14.20, 23.49, 0.0928, 34.57),
    "PEMS-BAY": (1.55, 3.62, 0.0351, 3.06),
    "Electricity336": (17.39, 40.80, 0.3553, 92.58),
}
PUBLISHED = {
    (name, 12): {"STID (STID paper)": {"MAE": mae, "RMSE": rmse, "MAPE": mape}, "HI (STID paper)": {"MAE": hi}}
    for name, (mae, rmse, mape, hi) in _PAPER.items()
}
_PEMS08_PEERS = {"VAR": 22.07, "DCRNN": 15.26, "Graph WaveNet": 14.67, "StemGNN": 15.91}
_PEMS08_LATER = {"HimNet": 13.57, "STAEformer": 13.46, "STD-MAE": 13.44}
PUBLISHED["PEMS08", 12] |= {f"{model} (STID paper)": {"MAE": mae} for model, mae in _PEMS08_PEERS.items()}
PUBLISHED["PEMS08", 12] |= {f"{model} (its repository)": {"MAE": mae} for model, mae in _PEMS08_LATER.items()}

FAMILY = Family(
    recipes={
        "STID": lambda shape: long_model() if shape.input_len > 168 else traffic_model(),
        "STID+": lambda shape: plus_model(shape.seconds, shape.input_len, shape.output_len),
    },
    default="STID+",
    suits=lambda shape: 1,
    budget=_budget,
    figures=f"{__package__}.figures",
    studies={"ablation": Study("Each identity left out in turn", "STID/PEMS08", lambda _: ABLATION)},
    published=PUBLISHED,
)
