"""TSSM on StevensCreek, folded by year."""

from sensorcast.baselines.TSSM.recipe import reservoir

CFG = reservoir("StevensCreek")
