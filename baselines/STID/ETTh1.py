"""STID on ETTh1, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("ETTh1", node_dim=8)
