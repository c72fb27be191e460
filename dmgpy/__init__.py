"""Bayesian inference in Gaussian mixed graph models, covariance graphs and chain graphs."""
