"""STID+ on PEMS08. With so much data, it is larger and less restrained than `fit` makes it."""

from sensorcast.baselines.STID.recipe import plus

CFG = plus("PEMS08")
CFG.DATASET.PARAM.lookback = 36
CFG.DATASET.PARAM.neighbours = 4
CFG.MODEL.PARAM = {
    "width": 128,
    "num_layer": 2,
    "dropout": 0.1,
    "decoder_width": 64,
    "window_dropout": 0.1,
    "training_leads": 6,
}
CFG.TRAIN.NUM_EPOCHS = 8
CFG.TRAIN.STEPS_PER_EPOCH = 1000
CFG.TRAIN.DATA.BATCH_SIZE = 64
CFG.TRAIN.DATA.SERIES = 4
CFG.TRAIN.OPTIM.PARAM = {"lr": 0.008, "weight_decay": 0.1, "betas": [0.9, 0.99]}
CFG.TRAIN.CLIP_GRAD_PARAM.max_norm = 2.0
CFG.VAL = {"STRIDE": 11, "DATA": {"BATCH_SIZE": 8}}
CFG.TEST = {"DATA": {"BATCH_SIZE": 8}}
