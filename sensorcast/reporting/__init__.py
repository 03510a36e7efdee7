"""One HTML page, and its figures, for a run or a comparison."""
