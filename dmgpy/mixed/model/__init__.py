"""A mixed graph model before any estimate: its statements, parameters, priors and implied moments."""
