"""STID on CA, as in the release."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic(
    "CA",
    layers=4,
    embed_dim=32,
    node_dim=128,
    time_dim=32,
    learning_rate=0.002,
    weight_decay=0.0001,
    milestones=(1, 30, 60, 80),
    gamma=0.5,
)
