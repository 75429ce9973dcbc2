"""Plots, in one style. Each is a Chart, which is drawn only when it is saved."""
