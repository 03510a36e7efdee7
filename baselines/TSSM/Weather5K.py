"""TSSM at the paper's size, about 5M parameters, with its MSE loss. It is meant for a GPU."""

from sensorcast.baselines.TSSM.recipe import budget, full_tssm, stations

CFG = stations(
    "Weather5K",
    full_tssm(),
    budget(epochs=30, steps_per_epoch=10_000, batch_size=32, stride=997),
    {"VAL.DATA.BATCH_SIZE": 64, "TEST.DATA.BATCH_SIZE": 64, "TRAIN.EARLY_STOPPING_PATIENCE": None},
)
