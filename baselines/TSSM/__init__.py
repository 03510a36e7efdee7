"""TSSM: a state space model over time, variables and past years."""
