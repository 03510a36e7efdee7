"""TSSM+ on 22 Dutch stations."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations(
    "Weather5K-NL",
    tssm_plus(),
    budget(epochs=10, steps_per_epoch=200, batch_size=256, stride=97),
)
