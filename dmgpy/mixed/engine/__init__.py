"""The sampler of mixed graph models: from a posed problem, through the kernels, to draws in the data's units."""
