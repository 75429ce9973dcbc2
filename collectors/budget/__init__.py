"""Holds the cost of tracing to a share of the target's CPU."""
