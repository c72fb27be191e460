import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy.mixed.kernels.truncated import LANES, SIZE, truncated_moments
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.problem import build_problem

GRAPHS = {
    "factor": "F -> a\nF -> b\nF -> c\nF -> d\nordinal a b c",
    "paths": "d -> a\na -> b\na -> c\nb <-> c\nordinal a b c",
    "regression": "d -> a\nordinal a",
}


def settled(graph):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((30, 4)) + rng.standard_normal((30, 1))
    values[:, :3] = np.column_stack(
        [values[:, 0].round().clip(-1, 2), values[:, 1] > 0, values[:, 2].round().clip(-1, 1)]
    )
    values += 0.0  # no negative zero
    values[rng.random(values.shape) < 0.15] = np.nan
    problem = build_problem(graph, pd.DataFrame(np.vstack([values, values[:5]]), columns=list("abcd")))
    density = observed_density(problem.prior, problem.observations)
    points = density.start() + 0.1 * rng.standard_normal((2, density.size))
    return density, points


def evaluate(density, point):
    for _ in range(4):
        density.evaluate(point[None])
        density.settle()
    return density.evaluate(point[None])


def slow_loglik(density, point):
    """Each row's box, given its continuous cells, by scipy's integration."""
    record, step = density.records(point[None]), density.steps[0]
    (mean,), (covariance,) = density.moments(0, record)
    counts = [len(scores) for scores in step.scores.values()]
    cuts = [[-np.inf, *own, np.inf] for own in np.split(record[0, -sum(counts) :], np.cumsum(counts)[:-1])]
    total = 0.0
    for row in step.table:  # an ordinal column keeps its units
        seen = np.flatnonzero(~np.isnan(row))
        box, centre, spread = seen[seen < len(cuts)], mean, covariance
        for j in seen[seen >= len(cuts)]:
            total += stats.norm.logpdf(row[j], mean[j], covariance[j, j] ** 0.5)
            centre = mean + covariance[j] * (row[j] - mean[j]) / covariance[j, j]
            spread = covariance - np.outer(covariance[j], covariance[j]) / covariance[j, j]
        if len(box):
            low, high = np.array([cuts[j][int(row[j]) : int(row[j]) + 2] for j in box]).T
            law = stats.multivariate_normal(centre[box], spread[np.ix_(box, box)], seed=0)
            total += math.log(law.cdf(high, lower_limit=low))
    return total


@pytest.mark.parametrize(("name", "tolerance"), [("factor", 0.02), ("paths", 0.04), ("regression", 1e-9)])
def test_the_value_changes_as_the_likelihood_does(name, tolerance):
    """The prior is what remains when every cell is missing. With one ordinal cell a row, propagation is exact."""
    density, points = settled(GRAPHS[name])
    values = np.array([evaluate(density, point)[0][0] for point in points])
    exact = [slow_loglik(density, point) for point in points]
    likelihood = density.steps[0].likelihood
    likelihood.cells.values[:], likelihood.cells.lower[:], likelihood.sites[:] = np.nan, -1, 0.0
    assert abs(np.diff(exact)[0]) > 0.2
    assert np.diff(values - density.evaluate(points)[0]) == pytest.approx(np.diff(exact), abs=tolerance)


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_gradient_is_that_of_the_value(graph):
    density, (point, _) = settled(graph)
    (gradient,), steps = evaluate(density, point)[1], 1e-5 * np.eye(density.size)
    slopes = (density.evaluate(point + steps)[0] - density.evaluate(point - steps)[0]) / 2e-5
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(-np.inf, 0.3), (-1, np.inf), (-0.5, 2), (-9, -8), (20, np.inf), (40, 41)])
def test_truncated_moments(low, high):
    lanes = np.zeros(SIZE)
    lanes[: 2 * LANES] = np.repeat([low, high], LANES)
    truncated_moments(lanes)
    mass, exponent, mean, variance, below, above = lanes[2 * LANES :: LANES]
    law, rough = stats.truncnorm(low, high), low > 25
    assert mean == pytest.approx(law.mean(), rel=1e-3 if rough else 1e-9)
    assert below == pytest.approx(law.pdf(low), rel=1e-3)
    if not rough:
        assert [variance, above] == pytest.approx([law.var(), law.pdf(high)], rel=1e-6)
    inside = np.clip(0, low, high)
    assert math.log(mass) + exponent == pytest.approx(
        stats.norm.logpdf(inside) - law.logpdf(inside), abs=0.5 * rough + 1e-9
    )
