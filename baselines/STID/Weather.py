"""STID on Weather, as in the release."""

from sensorcast.baselines.STID.recipe import long_horizon

CFG = long_horizon("Weather")
