"""STID on PEMS07, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("PEMS07")
