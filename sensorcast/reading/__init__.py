"""From files and DataFrames to a panel."""
