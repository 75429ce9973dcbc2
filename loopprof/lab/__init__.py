"""Runs the reference server under load, for calibration and experiments."""
