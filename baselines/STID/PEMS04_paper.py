"""STID by the paper's own equations: the value channel only, a rate of 0.001 and no dropout."""

from sensorcast.baselines.STID.recipe import traffic

CFG = traffic("PEMS04")
CFG.DESCRIPTION = "STID on PEMS04, by the equations in the paper"
CFG.MODEL.PARAM.input_dim = 1
CFG.MODEL.PARAM.dropout = 0.0
CFG.TRAIN.OPTIM.PARAM.lr = 0.001
