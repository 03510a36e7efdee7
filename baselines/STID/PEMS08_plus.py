"""STID+ on PEMS08."""

from sensorcast.baselines.STID.recipe import plus

CFG = plus("PEMS08")
