"""A small TSSM on 90 Brazilian stations. Three years of training data allow few past years."""

from sensorcast.baselines.TSSM.recipe import budget, station_tssm, stations

CFG = stations(
    "Brazil",
    station_tssm(past_years=2),
    budget(epochs=8, steps_per_epoch=1000, batch_size=64, stride=193),
)
