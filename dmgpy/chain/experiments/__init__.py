"""Optimal design: what an experiment can gain, and the search for the best one."""
