"""What the sites of expectation propagation give: each row's score, and the error in its probability."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from dmgpy import Model
from dmgpy.mixed.observation.ordinal.likelihood import Probit, ProbitLikelihood
from dmgpy.mixed.problem import build_problem

LOADINGS = np.array([2.0, 1.5, 1.8, 2.2])


def likelihood_of(table, ordinal):
    frame = pd.DataFrame(table, columns=list("abcd"))
    block = build_problem(Model("f =~ a + b + c + d", ordinal=ordinal), frame).specification.blocks[0]
    likelihood = ProbitLikelihood(block, table)
    likelihood.tolerance = 1e-9
    return likelihood


def probit(loadings, mean, thresholds):
    return Probit(mean, np.outer(loadings, loadings) + np.eye(4), np.ones(4), thresholds)


def underlying(n=200):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, 1)) * LOADINGS + rng.standard_normal((n, 4))


def test_the_shortfall_is_most_of_the_error_against_quadrature():
    table, point = (underlying() > 1).astype(float), probit(LOADINGS, np.zeros(4), np.ones(4))
    likelihood, (nodes, weights) = likelihood_of(table, "all"), np.polynomial.hermite_e.hermegauss(100)
    chances = ndtr((2 * table[:, None] - 1) * (np.outer(nodes, LOADINGS) - 1)).prod(axis=2)
    error = np.log(chances @ weights / weights.sum()).sum() - likelihood.log_densities(point) @ likelihood.counts
    assert error > 1
    assert likelihood.shortfall(point) == pytest.approx(error, rel=0.1)


def test_scores_are_the_slopes_of_mixed_and_incomplete_rows():
    table = underlying()
    table[:, :2] = np.digitize(table[:, :2], [-1, 1])
    table[::3, 1], table[::4, 2] = np.nan, np.nan
    likelihood, rng = likelihood_of(table, "a,b"), np.random.default_rng(1)
    start = np.array([LOADINGS, [0.1, 0, 0.2, 0], [-1, 1, -0.8, 1.1]])
    move = 1e-5 * rng.standard_normal(start.shape)
    up, down = probit(*(start + move)), probit(*(start - move))
    change = likelihood.log_densities(up) - likelihood.log_densities(down)
    likelihood.log_densities(probit(*start))
    upper = (up.covariance - down.covariance)[np.triu_indices(4)]
    linear = likelihood.scores(np.arange(len(change))) @ np.concatenate([2 * move[1], upper, 2 * move[2]])
    np.testing.assert_allclose(linear, change, atol=1e-8)
