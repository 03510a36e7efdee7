"""TSSM+ on 90 Brazilian stations. Their weather is more varied, so it needs less regularising."""

from sensorcast.baselines.TSSM.recipe import budget, optimiser, stations, tssm_plus

CFG = stations(
    "Brazil",
    tssm_plus(dropout=0.1, fading=12.0),
    optimiser(learning_rate=0.003, weight_decay=0.3),
    budget(epochs=8, steps_per_epoch=500, batch_size=256, stride=193),
)
