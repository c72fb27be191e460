"""What the data say of a model and of its prior: marginal likelihoods, cross-validation and prior checks.

bidirected        `score_bidirected`
marginal          `marginal_likelihood`
crossvalidation   `cross_validate`
comparison        `compare`
sensitivity       `sensitivity`
simulation        `prior_predictive`

This file imports none of them, so that a command loads only what it uses.
"""
