"""Continuous rows, complete or with missing values: their likelihood, densities, scores and check of fit."""
