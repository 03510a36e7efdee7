"""A small TSSM on 22 Dutch stations, sized for two CPU cores."""

from sensorcast.baselines.TSSM.recipe import budget, station_tssm, stations

CFG = stations(
    "Weather5K-NL",
    station_tssm(past_years=7),
    budget(epochs=10, steps_per_epoch=200, batch_size=32, stride=97),
)
