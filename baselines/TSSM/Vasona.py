"""TSSM on Vasona, folded by year."""

from sensorcast.baselines.TSSM.recipe import reservoir

CFG = reservoir("Vasona")
