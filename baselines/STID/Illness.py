"""STID on Illness, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("Illness")
