"""One folder per model. Import these as `sensorcast.baselines`."""
