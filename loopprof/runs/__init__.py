"""Stored runs, which experiments write and `diff` reads."""
