"""TSSM on ETTh1, folded by week."""

from sensorcast.baselines.TSSM.recipe import weekly

CFG = weekly("ETTh1")
