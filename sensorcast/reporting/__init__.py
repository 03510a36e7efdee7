"""One HTML page, and its figures, for a run or a comparison."""

from sensorcast.reporting.writing import report

__all__ = ["report"]
