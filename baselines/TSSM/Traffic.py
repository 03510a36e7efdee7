"""TSSM on Traffic, folded by week."""

from sensorcast.baselines.TSSM.recipe import weekly

CFG = weekly("Traffic", batch=2)
