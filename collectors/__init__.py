"""Runs tracers and reads what they record. Internal: the public API is `loopprof` itself."""
