"""What the data say of a model and of its prior: marginal likelihoods, cross-validation and prior checks.

This file imports no module, so that a command loads only what it uses.
"""
