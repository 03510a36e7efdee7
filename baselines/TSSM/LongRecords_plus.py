"""TSSM+ on six stations with long records. None has a neighbour within reach."""

from sensorcast.baselines.TSSM.recipe import budget, stations, tssm_plus

CFG = stations(
    "LongRecords",
    tssm_plus(),
    budget(epochs=8, steps_per_epoch=300, batch_size=256, stride=13),
)
