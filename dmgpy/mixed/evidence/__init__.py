"""What the data say of a model and of its prior: marginal likelihoods, cross-validation and prior checks.

bidirected        `score_bidirected`
marginal          `marginal_likelihood`
crossvalidation   `cross_validate`
comparison        `compare`
sensitivity       `sensitivity`, `conflict_warnings`
simulation        `prior_predictive`

This file imports none of them, as `mixed.posterior` uses `sensitivity` and the others use `mixed.posterior`.
"""
