"""STID on SD, as in the release."""

from sensorcast.baselines.STID.recipe import large_traffic

CFG = large_traffic("SD", node_dim=64)
CFG.TRAIN.EARLY_STOPPING_PATIENCE = 10
