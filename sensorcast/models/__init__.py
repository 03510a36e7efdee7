"""Building and calling any model: ours, BasicTS's, a plain reference or a user's own."""
