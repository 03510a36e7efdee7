"""TSSM at the paper's size, about 5M parameters, with its MSE loss. It is meant for a GPU."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm
from sensorcast.metrics import masked_mse

CFG = stations("Weather5K", tssm({"year": 7}, rate=0.0005, dim=352, states=16, patch=6), budget(30, 10_000, 32, 997))
CFG.TRAIN.LOSS = masked_mse
