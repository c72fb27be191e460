import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.observation.marginal import FimlStep, MarginalDensity
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.readout import Readout

GRAPHS = {
    "factor": "F -> a\nF -> b\nF -> c\nd -> F\na <-> b\nb <-> c",
    "means": "F -> a\nF -> b = k\nF -> c = k\nd -> F\n_INT -> a = 2\n_INT -> F\n_INT -> b = m\n_INT -> c = m",
    "cycle": "cyclic\na -> b\nb -> c\nc -> b\nd -> c\nb <-> c = 0.1",
}


def table(n, share):
    rng = np.random.default_rng(1)
    values = (rng.standard_normal((n, 4)) + rng.standard_normal((n, 1))) * [1, 2, 3, 0.5] + [3, -1, 0, 2]
    return pd.DataFrame(np.where(rng.random((n, 4)) < share, np.nan, values), columns=list("abcd"))


def fiml(problem, maximize=None):
    return observed_density(problem.prior, problem.observations, maximize)


def near_start(density, count):
    return density.start() + 0.1 * np.random.default_rng(2).standard_normal((count, density.size))


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_value_is_the_likelihood_row_by_row(graph):
    problem = build_problem(graph, table(120, 0.25))
    density = fiml(problem, "likelihood")
    point = near_start(density, 1)
    values = Readout(density.target)(density.records(point))
    mean, covariance = problem.equations.mean(values)[0, :4], problem.equations.covariance(values)[0, :4, :4]
    total = 2 * math.log(problem.n)
    for row in problem.observations[0].values:
        seen = ~np.isnan(row)
        own, gap = covariance[np.ix_(seen, seen)], (row - mean)[seen]
        total -= (np.linalg.slogdet(own)[1] + gap @ np.linalg.solve(own, gap)) / 2
        total += np.log(problem.moments[0].sd[seen]).sum()
    assert density.evaluate(point)[0][0] == pytest.approx(total, abs=1e-8)


@pytest.mark.parametrize("maximize", [None, "posterior", "likelihood"])
@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_gradient_is_that_of_the_value(graph, maximize):
    density = fiml(build_problem(graph, table(120, 0.25)), maximize)
    point, steps = near_start(density, 1), 1e-5 * np.eye(density.size)
    slopes = (density.evaluate(point + steps)[0] - density.evaluate(point - steps)[0]) / 2e-5
    np.testing.assert_allclose(density.evaluate(point)[1][0], slopes, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("kind", [Density, MarginalDensity])
@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_integrating_the_intercepts_gives_the_target(graph, kind):
    problem = build_problem(graph, table(40, 0))
    target, (rows,) = problem.target(), problem.observations
    density = fiml(problem)
    if kind is MarginalDensity:  # the density of rows with missing values, on rows that have none
        rough = Target(problem.prior, [replace(rows.moments, sufficient=False)], collapse=False)
        density = MarginalDensity(rough, {0: FimlStep(rough, rows.block, rows.values)})
    assert type(density) is kind
    at, kept = ([density.target.leaders[p] for p in parameters] for parameters in (target.collapsed, target.leaders))
    point = near_start(density, 1)
    values, gradients = density.evaluate(point + np.vstack([np.eye(density.size)[at], np.zeros(density.size)]))
    slope, curvature = gradients[-1, at], gradients[-1, at] - gradients[:-1, at]
    integral = (
        values[-1] + (slope @ np.linalg.solve(curvature, slope) - np.linalg.slogdet(curvature / 2 / np.pi)[1]) / 2
    )
    integral += problem.prior.log_constant(density.target.leaders) - problem.prior.log_constant(target.leaders)
    assert integral == pytest.approx(target.evaluate(target.new_work(), point[:, kept])[0][0], abs=1e-7)


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_draws_give_back_their_points(graph):
    density = fiml(build_problem(graph, table(60, 0.2)))
    readout, points = Readout(density.target), near_start(density, 3)
    values = readout(density.records(points))
    np.testing.assert_allclose(density.target.points(readout.records(values)), points, atol=1e-10)


def test_a_point_outside_the_support_has_no_density():
    density = fiml(build_problem(GRAPHS["cycle"], table(60, 0.2)))
    point = np.where(density.transforms == 2, -9.0, 0.0)
    values, gradients = density.evaluate(np.array([point, density.start()]))
    assert values[0] == -math.inf and np.isfinite(values[1]) and np.isfinite(gradients).all()


def test_the_rows_kept_do_not_grow_with_the_table():
    assert len(fiml(build_problem(GRAPHS["factor"], table(20_000, 0.25))).steps[0].likelihood.packed.rows) <= 14 * 5
