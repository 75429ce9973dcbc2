"""Writes files for the user."""
