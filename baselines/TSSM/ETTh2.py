"""TSSM on ETTh2, folded by week."""

from sensorcast.baselines.TSSM.recipe import weekly

CFG = weekly("ETTh2")
