"""A small model folder of our own, written the way those of BasicTS 0.5 are."""

import numpy as np
import small_sets
from helpers import tiny_values

FILES = {
    "arch/__init__.py": "from .net import Net",
    "arch/net.py": """
import torch

class Net(torch.nn.Module):
    def __init__(self, supports, sizes, in_dim):
        super().__init__()
        self.supports = supports
        self.layer = torch.nn.Linear(sizes.past * in_dim, sizes["future"])

    def forward(self, history_data, future_data, batch_seen, epoch, train, **kwargs):
        from basicts.utils import data_transformation_4_xformer
        data_transformation_4_xformer(history_data, future_data, 2)
        self.seen = history_data, future_data
        mixed = torch.einsum("blnc,nm->bmlc", history_data, self.supports[0]).flatten(2)
        forecast = self.layer(mixed).transpose(1, 2)[..., None]
        return {"prediction": forecast, "size": self.layer.weight.square().mean()}
""",
    "loss.py": """
from basicts.metrics import masked_mae

def penalised(prediction, target, size, weight, null_val):
    return masked_mae(prediction, target, null_val=null_val) + weight * size
""",
    "runner.py": """
from basicts.runners import SimpleTimeSeriesForecastingRunner

class Lifting(SimpleTimeSeriesForecastingRunner):
    def __init__(self, cfg):
        super().__init__(cfg)
        self.lift = cfg.TRAIN.CUSTOM.LIFT

    def postprocessing(self, input_data):
        result = super().postprocessing(input_data)
        result["prediction"] = result["prediction"] + self.lift
        return result
""",
    "PEMS08.py": """
import random
import torch
from easydict import EasyDict
from basicts.metrics import masked_mae, masked_rmse
from basicts.data.simple_tsf_dataset import TimeSeriesForecastingDataset
from basicts.scaler import ZScoreScaler
from basicts.utils import get_regular_settings, load_adj, load_dataset_desc
from .arch import Net
from .loss import penalised
from .runner import Lifting

usual = get_regular_settings("PEMS08")
supports, _ = load_adj("datasets/PEMS08/adj_mx.pkl", "doubletransition")
supports = [torch.tensor(one) + torch.eye(load_dataset_desc("PEMS08")["num_nodes"]) for one in supports]
CFG = EasyDict(RUNNER=Lifting, _=random.random())
CFG.DATASET = EasyDict(NAME="PEMS08", TYPE=TimeSeriesForecastingDataset)
CFG.DATASET.PARAM = dict(dataset_name="PEMS08", train_val_test_ratio=[0.6, 0.2, 0.2], input_len=6, output_len=4)
CFG.SCALER = EasyDict(TYPE=ZScoreScaler)
CFG.SCALER.PARAM = dict(dataset_name="PEMS08", train_ratio=0.6, norm_each_channel=False, rescale=usual["RESCALE"])
CFG.MODEL = EasyDict(NAME="Net", ARCH=Net, FORWARD_FEATURES=[0, 1], TARGET_FEATURES=[0])
CFG.MODEL.PARAM = dict(supports=supports, sizes=dict(past=6, future=4), in_dim=2)
CFG.METRICS = EasyDict(FUNCS=dict(MAE=masked_mae, RMSE=masked_rmse), TARGET="MAE", NULL_VAL=usual["NULL_VAL"])
CFG.TRAIN = EasyDict(NUM_EPOCHS=1, LOSS=penalised, LOSS_ARGS=dict(weight=0.1), CUSTOM=dict(LIFT=0.0))
CFG.TRAIN.OPTIM = EasyDict(TYPE="Adam", PARAM=dict(lr=0.01))
CFG.TRAIN.LR_SCHEDULER = EasyDict(TYPE="MultiStepLR", PARAM=dict(milestones=[1], verbose=False))
CFG.TRAIN.CL = EasyDict(WARM_EPOCHS=0, CL_EPOCHS=1, PREDICTION_LENGTH=4)
CFG.TRAIN.DATA = EasyDict(BATCH_SIZE=32, SHUFFLE=True, COLLATE_FN=None)
""",
}
STEPS = 163  # BasicTS 0.5.8 and the STID release round its split differently
READINGS = np.stack([tiny_values(STEPS, seed=seed) for seed in range(3)], axis=-1)  # flow, occupancy and speed


def write_folder(folder, monkeypatch):
    """Write the model into `folder`, and a small PEMS08 among the raw data. Returns the config's path."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    small_sets.shrink(monkeypatch, "PEMS08", steps=STEPS)
    small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(READINGS))
    small_sets.put("PEMS08", "PEMS08.csv", small_sets.EDGES)
    return folder / "PEMS08.py"
