"""Mirrors `basicts.scaler` of the STID release, for its configs."""

from sensorcast.data.names import ZScoreScaler

__all__ = ["ZScoreScaler"]
