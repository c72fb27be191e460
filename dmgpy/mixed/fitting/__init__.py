"""Quick estimates of a mixed graph model: maximum likelihood, the posterior mode and a variational fit."""
