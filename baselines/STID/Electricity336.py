"""The STID paper's Electricity column, with 24 slots a day where the release counted 12."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic(
    "Electricity336",
    layers=3,
    embed_dim=32,
    node_dim=32,
    time_dim=32,
    learning_rate=0.002,
    weight_decay=0.0001,
    milestones=(1, 50, 50, 100),
    gamma=0.5,
)
CFG.DATASET.PARAM.overlap = "windows"
CFG.TRAIN.NUM_EPOCHS = 200
CFG.TRAIN.DATA.BATCH_SIZE = 32
CFG.TRAIN.CLIP_GRAD_PARAM = None
