"""Config classes for training TSSM and TSSM+ under `BasicTSLauncher`. docs/launcher.md has examples."""

from sensorcast.launcher import ModelConfig

from .arch import TSSM, TSSMPlus

__all__ = ["TSSM", "TSSMConfig", "TSSMPlus", "TSSMPlusConfig"]


class TSSMConfig(ModelConfig):
    """TSSM's settings. It reads past periods, so it needs `HistoryDataset`."""

    arch = TSSM
    series_key = "num_variables"


class TSSMPlusConfig(ModelConfig):
    """TSSM+'s settings. It needs `HistoryDataset`, and the callback `FitStatistics` for its climatology."""

    arch = TSSMPlus
    series_key = "num_variables"
