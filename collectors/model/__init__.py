"""The records of a profile and their sums. This is all that reports know of a recording."""
