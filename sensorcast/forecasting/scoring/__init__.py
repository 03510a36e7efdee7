"""`score`: saved forecasts beside what happened."""
