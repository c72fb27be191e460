"""What the data say of a model and of its prior: marginal likelihoods, cross-validation and prior checks."""
