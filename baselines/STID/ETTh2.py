"""STID on ETTh2, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("ETTh2", node_dim=8)
