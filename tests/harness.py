"""The checks that every sampler goes through. Draws have the shape (chain, draw, quantity)."""

import numpy as np

from dmgpy.sampling.diagnostics import Diagnostics

Z_LIMIT = 4.5
"""In Monte Carlo standard errors: one false alarm in 150,000 comparisons."""


def z_of_means(draws, means, errors=0.0):
    """How many standard errors each mean lies from its reference, which may have an error of its own."""
    return (draws.mean(axis=(0, 1)) - means) / np.hypot(Diagnostics(draws).mcse, errors)


def z_of_sds(draws, sds, errors=0.0):
    diagnostics = Diagnostics(draws)
    return (diagnostics.sd - sds) / np.hypot(diagnostics.mcse_sd, errors)


def z_between(draws, others):
    """Compare two samples of one law, on the means of their pooled ranks and of those ranks' squares."""
    pooled = np.sort(np.concatenate([sample.reshape(-1, sample.shape[2]) for sample in (draws, others)]), axis=0)

    def features(sample):
        ranks = [np.searchsorted(column, sample[:, :, k]) / len(column) - 0.5 for k, column in enumerate(pooled.T)]
        return np.stack([*ranks, *np.square(ranks)], axis=2)

    reference = features(others)
    return z_of_means(features(draws), reference.mean(axis=(0, 1)), Diagnostics(reference).mcse)


def worst(z):
    assert np.isfinite(z).all()
    return np.abs(z).max()
