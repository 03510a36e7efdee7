"""Running code that was written for BasicTS 0.5 and the STID release, unchanged."""
