"""TSSM on Almaden, folded by year."""

from sensorcast.baselines.TSSM.recipe import reservoir

CFG = reservoir("Almaden")
