"""From sampled stacks to functions: whose they are, and what they cost."""
