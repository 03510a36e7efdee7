"""A small TSSM on 22 Dutch stations, sized for two CPU cores."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm

CFG = stations("Weather5K-NL", tssm({"year": 7}), budget(8, 1000, 8, 49))
