"""Rows in clusters, at two levels: their statistics, likelihood, scores and check of fit."""
