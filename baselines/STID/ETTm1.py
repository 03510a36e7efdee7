"""STID on ETTm1, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("ETTm1", node_dim=8)
