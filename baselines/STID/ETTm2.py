"""STID on ETTm2, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("ETTm2", node_dim=8)
