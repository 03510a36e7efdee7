"""TSSM+ on 22 Dutch stations."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations(
    "Weather5K-NL",
    tssm_plus(),
    budget(epochs=8, steps_per_epoch=400, batch_size=256),
)
