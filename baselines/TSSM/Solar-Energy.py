"""TSSM on Solar-Energy, folded by week."""

from sensorcast.baselines.TSSM.recipe import weekly

CFG = weekly("Solar-Energy", batch=2)
