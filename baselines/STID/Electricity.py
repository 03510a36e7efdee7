"""STID on Electricity, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("Electricity", node_dim=8, gamma=0.5)
