"""Keeps calibrations on disk."""
