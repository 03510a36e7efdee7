"""TSSM+ on 22 Dutch stations."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations("Weather5K-NL", tssm_plus(), budget(8, 500, 256, 49))
