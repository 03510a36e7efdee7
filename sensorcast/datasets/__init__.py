"""The named data sets: their catalogue, their downloads and the store that holds them once prepared."""
