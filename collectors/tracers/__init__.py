"""Runs each tracer's probe, and turns what it prints into the lines of a profile."""
