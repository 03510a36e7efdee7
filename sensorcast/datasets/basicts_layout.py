"""Writing the folder layout that BasicTS 1.1's own data sets read."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.datasets.catalogue import BASICTS_DESCRIPTION, get_regular_settings
from sensorcast.files import atomic, write_text

SPLITS = ("train", "val", "test")
OUR_MARK = {"written_by": "sensorcast"}  # tells this layout from one that must not be overwritten


def write_basicts(folder: Path, panel: Panel, ratios: Sequence[float], each_series: bool) -> list[str]:
    """Returns the files' names."""
    values, observed = panel.block(0)
    settings = {key.lower(): value for key, value in get_regular_settings(panel.name).items()}
    settings |= {"train_val_test_ratio": list(ratios), "norm_each_channel": each_series}
    stamps = (panel.calendar / panel.clock.sizes).astype(np.float32)
    description = OUR_MARK | {
        "name": panel.name,
        "frequency (minutes)": panel.clock.seconds // 60,
        "shape": values.shape,
        "timestamps_shape": stamps.shape,
        "timestamps_description": ["time of day", "day of week"],
        "num_time_steps": panel.steps,
        "num_vars": len(panel.series),
        "has_graph": panel.graph is not None,
        "regular_settings": settings,
    }
    # First, so that arrays left by a killed run are known as ours. BasicTS spells a null value as a bare NaN.
    write_text(folder / BASICTS_DESCRIPTION, json.dumps(description, indent=2) + "\n")
    if not observed.all():
        values = np.where(observed, values, np.float32(settings["null_val"]))
    bounds = np.cumsum([int(panel.steps * ratio) for ratio in ratios[:2]])
    written = [BASICTS_DESCRIPTION]
    for kind, whole in (("data", values), ("timestamps", stamps)):
        for split, part in zip(SPLITS, np.split(whole, bounds), strict=True):
            written.append(f"{split}_{kind}.npy")
            with atomic(folder / written[-1]) as scratch:
                np.save(scratch, part)
    return written
