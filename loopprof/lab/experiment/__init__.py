"""Experiments: a recipe becomes a plan, the plan becomes runs, and the runs become a report."""
