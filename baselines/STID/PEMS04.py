"""STID on PEMS04, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("PEMS04")
