"""STID on ETTh1, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon(
    "ETTh1",
    layers=1,
    embed_dim=2048,
    node_dim=8,
    time_dim=8,
    learning_rate=0.0005,
    weight_decay=0.0005,
    milestones=(1, 3, 5),
    gamma=0.1,
)
