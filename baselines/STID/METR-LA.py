"""STID on METR-LA, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic(
    "METR-LA",
    layers=3,
    embed_dim=32,
    node_dim=32,
    time_dim=32,
    learning_rate=0.002,
    weight_decay=0.0001,
    milestones=(1, 50, 80),
    gamma=0.5,
)
