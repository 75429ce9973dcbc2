"""Pure functions of a Profile. Internal: the public API is `loopprof` itself."""
