"""The prior: a product of factors, each of which draws and describes itself and knows its normalising constant.

`choose.choose_prior` gives each parameter its factor, and `target.prior_terms` lowers the factors to the kernel, which
evaluates their densities. Those whose numbers users state are in the data's units, and the others in standard units.
"""
