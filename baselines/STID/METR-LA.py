"""STID on METR-LA, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("METR-LA")
