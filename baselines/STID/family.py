"""What the core knows of this folder."""

from sensorcast.families import Entry, Family, Range, Space, Study

from .plus_recipe import plus_budget, plus_recipe
from .recipe import long_model, traffic_model

ABLATION = [
    Entry("STID", "STID"),
    Entry("no node identity", "STID", {"MODEL.PARAM.if_node": False}),
    Entry("no time of day", "STID", {"MODEL.PARAM.if_T_i_D": False}),
    Entry("no day of week", "STID", {"MODEL.PARAM.if_D_i_W": False}),
]

SPACES: dict[str, Space] = {
    "STID": {
        "TRAIN.OPTIM.PARAM.lr": Range(5e-4, 2e-2, log=True),
        "MODEL.PARAM.embed_dim": [32, 64, 128],
        "MODEL.PARAM.num_layer": Range(1, 4),
        "MODEL.PARAM.dropout": Range(0.0, 0.4),
    },
    "STID+": {
        "TRAIN.OPTIM.PARAM.lr": Range(1e-3, 2e-2, log=True),
        "TRAIN.OPTIM.PARAM.weight_decay": Range(0.02, 2.0, log=True),
        "MODEL.PARAM.width": [64, 96, 128, 192],
        "MODEL.PARAM.num_layer": Range(1, 3),
        "MODEL.PARAM.window_dropout": Range(0.0, 0.5),
    },
}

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
_PEMS08_PEERS = {
    "VAR": 22.07,
    "DCRNN": 15.26,
    "STGCN": 15.98,
    "Graph WaveNet": 14.67,
    "AGCRN": 15.65,
    "StemGNN": 15.91,
    "MTGNN": 15.31,
    "STNorm": 15.54,
}
_PEMS08_LATER = {"HimNet": 13.57, "STAEformer": 13.46, "STD-MAE": 13.44}
PUBLISHED["PEMS08", 12] |= {f"{model} (STID paper)": {"MAE": mae} for model, mae in _PEMS08_PEERS.items()}
PUBLISHED["PEMS08", 12] |= {f"{model} (its repository)": {"MAE": mae} for model, mae in _PEMS08_LATER.items()}

FAMILY = Family(
    recipes={
        "STID": lambda shape: long_model() if shape.input_len > 168 else traffic_model(),
        "STID+": plus_recipe,
    },
    default="STID+",
    suits=lambda shape: 1,
    budget=plus_budget,
    figures=f"{__package__}.figures",
    studies={"ablation": Study("Each identity left out in turn", "STID/PEMS08", lambda _: ABLATION)},
    spaces=SPACES,
    published=PUBLISHED,
)
