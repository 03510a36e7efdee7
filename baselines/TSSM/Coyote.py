"""TSSM on Coyote, folded by year."""

from sensorcast.baselines.TSSM.recipe import reservoir

CFG = reservoir("Coyote")
