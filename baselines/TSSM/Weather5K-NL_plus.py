"""TSSM+ on 22 Dutch stations."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations("Weather5K-NL", tssm_plus(), budget(16, 200, 256, 49), {"TRAIN.EARLY_STOPPING_PATIENCE": 5})
