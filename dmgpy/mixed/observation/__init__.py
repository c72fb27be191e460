"""How a block's rows are observed. `choose.observe` settles that once, and nothing above this folder asks.

base                   `Observations`: all that the rest of the package may ask of a block's data
gaussian, ordinal, ranks, levels, products
                       its kinds, each in `rows`. They import the rest only when asked, as `check` needs no compiler
sample, patterns, design, descriptives
                       a table as numbers, its missing-value patterns, its clusters and weights, and its description
categories, mixture    categorical covariates with missing values
completion             what the sampler completes
density, marginal      the density with the unobserved values integrated out
row_densities          each row's density
fit_check              what a posterior predictive check gives
prediction             latents and missing values, given a row
"""
