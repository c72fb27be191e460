"""How a block's rows are observed. `choose.observe` settles that once, and nothing above this folder asks.

base                          `Observations`: all that the rest of the package may ask of a block's data
matrix, continuous, ordinal   its kinds, which import the modules below only when asked, as `check` needs no compiler
ranked, margins               one more kind, and the way between a ranked column and what underlies it
sample, patterns              a table as numbers, its moments, and its missing-value patterns
augmentation, rank_order      what the sampler completes
completed_rows, rank_check    rows completed outside the sampler, and the check of fit on those
likelihood, fiml              likelihoods, and the saturated model
density, marginal             the density with the unobserved values integrated out
probit, propagation           that density for ordinal data
row_densities, precision, ghk each row's density
conditionals, factor_scores   latents and missing values, given a row
fit_check, deviance, pairwise posterior predictive checks
"""
