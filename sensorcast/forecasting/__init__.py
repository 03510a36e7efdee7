"""From a user's own data to a forecast: `fit`, `predict` and `export`."""
