"""Rows drawn from the model, and Gaussian values coded as data are."""

import numpy as np

from dmgpy.mixed.model.blocks import Block


def replicated_rows(block: Block, draws: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """For each draw, `n` rows of the observed variables, with the shape (draw, row, column)."""
    equations, p, done = block.equations, len(block.observed), 0
    rows = np.empty((len(draws), n, p))
    for batch in equations.batches(draws, n * p):
        if block.products:
            values = np.array([block.simulate(np.broadcast_to(draw, (n, len(draw))), rng) for draw in batch])
        else:
            means, covariances = block.observed_moments(batch)
            values = means[:, None] + rng.standard_normal((len(batch), n, p)) @ np.linalg.cholesky(covariances).mT
        rows[done : done + len(batch)] = cut_into_levels(block, batch, values)
        done += len(batch)
    return rows


def cut_into_levels(block: Block, draws: np.ndarray, values: np.ndarray) -> np.ndarray:
    """In `values`, by draw, row and variable, replace each ordinal variable's underlying value by its level's code."""
    for j, cuts in block.cuts(draws).items():
        values[:, :, j] = (cuts[:, None, 1:] < values[:, :, j, None]).sum(axis=2)
    return values
