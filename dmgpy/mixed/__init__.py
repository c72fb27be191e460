"""Mixed graph models: the model, its priors, its density and its posterior."""
