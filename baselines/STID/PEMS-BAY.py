"""STID on PEMS-BAY, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("PEMS-BAY")
