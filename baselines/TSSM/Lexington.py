"""TSSM on Lexington, folded by year."""

from sensorcast.baselines.TSSM.recipe import reservoir

CFG = reservoir("Lexington")
