"""STID by the paper's own equations: the value channel only, a rate of 0.001 and no dropout."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic(
    "PEMS04",
    layers=3,
    embed_dim=32,
    node_dim=32,
    time_dim=32,
    learning_rate=0.001,
    weight_decay=0.0001,
    milestones=(1, 50, 80),
    gamma=0.5,
    input_dim=1,
)
CFG.DESCRIPTION = "STID on PEMS04, by the equations in the paper"
CFG.MODEL.PARAM.dropout = 0.0
