"""TSSM on Electricity, folded by week."""

from sensorcast.baselines.TSSM.recipe import weekly

CFG = weekly("Electricity", batch=2)
