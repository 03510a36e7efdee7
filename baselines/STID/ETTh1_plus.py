"""STID+ on ETTh1."""

from sensorcast.baselines.STID.recipe import plus

CFG = plus("ETTh1")
