"""A small TSSM on 90 Brazilian stations. Their weather is more varied, so it needs less regularising."""

from sensorcast.baselines.TSSM.recipe import budget, optimiser, station_tssm, stations

CFG = stations(
    "Brazil",
    station_tssm(past_years=3, year_dropout=0.0),
    optimiser(learning_rate=0.006, weight_decay=0.1),
    budget(epochs=8, steps_per_epoch=800, batch_size=48, stride=193),
)
