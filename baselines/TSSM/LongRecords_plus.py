"""TSSM+ on six stations with long records. None has a neighbour within reach."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations(
    "LongRecords",
    tssm_plus(),
    budget(epochs=10, steps_per_epoch=200, batch_size=256, stride=25),
)
