"""A small TSSM on six stations with long records, from rainforest to mountain."""

from sensorcast.baselines.TSSM.recipe import budget, station_tssm, stations

CFG = stations(
    "LongRecords",
    station_tssm(past_years=7),
    budget(epochs=10, steps_per_epoch=200, batch_size=32, stride=25),
)
