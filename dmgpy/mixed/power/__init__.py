"""Bias, coverage and power by simulation."""
