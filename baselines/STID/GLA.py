"""STID on GLA, as in the release."""

from sensorcast.baselines.STID.recipe import large_traffic

CFG = large_traffic("GLA")
