"""TSSM+ on 90 Brazilian stations."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations(
    "Brazil",
    tssm_plus(),
    budget(epochs=8, steps_per_epoch=600, batch_size=256, stride=193),
)
