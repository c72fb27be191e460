"""Ranked columns: a Gaussian copula's margins and its check of fit."""
