"""Names the functions in stacks, from the target's own files."""
