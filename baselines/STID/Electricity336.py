"""The STID paper's Electricity column, with 24 slots a day where the release counted 12."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("Electricity336", milestones=(1, 50, 50, 100))
CFG.DATASET.PARAM.overlap = "windows"
CFG.TRAIN.NUM_EPOCHS = 200
CFG.TRAIN.DATA.BATCH_SIZE = 32
CFG.TRAIN.CLIP_GRAD_PARAM = None
