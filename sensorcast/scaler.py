"""Mirrors `basicts.scaler` of the STID release, for its configs."""

from sensorcast.data.names import MinMaxScaler, ZScoreScaler

__all__ = ["MinMaxScaler", "ZScoreScaler"]
