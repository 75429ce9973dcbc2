"""Reads profiles, and the other files that can be read as one."""
