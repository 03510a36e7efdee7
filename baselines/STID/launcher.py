"""Config classes for training STID and STID+ under `BasicTSLauncher`. docs/launcher.md has examples."""

from sensorcast.launcher import ModelConfig

from .arch import STID, STIDPlus

__all__ = ["STID", "STIDConfig", "STIDPlus", "STIDPlusConfig"]


class STIDConfig(ModelConfig):
    """STID's settings. It works with BasicTS's own dataset."""

    arch = STID
    series_key = "num_nodes"


class STIDPlusConfig(ModelConfig):
    """STID+'s settings. It reads past days and weeks, so it needs `HistoryDataset`."""

    arch = STIDPlus
    series_key = "num_nodes"
