"""Ordinal columns: the probit likelihood, by expectation propagation and simulation, and the check of fit."""
