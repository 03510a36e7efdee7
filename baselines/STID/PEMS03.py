"""STID on PEMS03, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("PEMS03")
