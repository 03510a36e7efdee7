"""Five steps and some test scores under BasicTS 0.5.8's own runner. Arguments: its checkout, and a model's name.

Run it in a folder that has `datasets/raw_data/PEMS08/`. It writes `start.pt`, `end.pt` and `theirs.json` there.
"""

import importlib
import json
import runpy
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Subset

STEPS = 5
BATCH_SIZE = 4
STRIDE = 53


def reseed(step):
    """Both sides draw the same dropout, and the same order of nodes."""
    torch.manual_seed(step)
    np.random.seed(step)


def main(checkout, model):
    script = Path(checkout, "scripts", "data_preparation", "PEMS08")
    sys.path[:0] = [checkout, str(script)]
    runpy.run_path(str(script / "generate_training_data.py"), run_name="__main__")
    from easytorch.config import init_cfg
    from easytorch.device import set_device_type

    set_device_type("cpu")
    settings = importlib.import_module(f"baselines.{model}.PEMS08").CFG
    settings.TRAIN.DATA.update(BATCH_SIZE=BATCH_SIZE, SHUFFLE=False)
    cfg = init_cfg(settings)
    runner = cfg.RUNNER(cfg)
    runner.init_training(cfg)
    torch.save(runner.model.state_dict(), "start.pt")
    losses = []
    for step, data in enumerate(islice(runner.train_data_loader, STEPS)):
        reseed(step)
        if (loss := runner.train_iters(1, step, data)) is not None:
            runner.backward(loss)
        losses.append(runner.meter_pool.get_value("train/loss"))
    torch.save(runner.model.state_dict(), "end.pt")

    windows = runner.test_data_loader.dataset
    runner.test_data_loader = DataLoader(Subset(windows, range(0, len(windows), STRIDE)), batch_size=64)
    runner.model.eval()
    scores = runner.test(save_metrics=True)
    Path("theirs.json").write_text(json.dumps({"losses": losses, "windows": len(windows), "scores": scores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
