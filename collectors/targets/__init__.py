"""Finds, checks or starts the processes to trace."""
