"""The chain that integrates a mostly missing column out of its density."""

import numpy as np
import pandas as pd
import pytest

from dmgpy import gibbs
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.observation.gaussian.pattern_moments import integrated_moments
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.density import Target

MODEL = "F -> a\nF -> b\nF -> c\nx -> F\nx -> y\nF -> y\n"


def rows(n, seen):
    """Column `name` shows only its first `seen[name]` rows."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(n)
    factor = 0.5 * x + rng.standard_normal(n)
    frame = pd.DataFrame(3 + 2 * (factor[:, None] + rng.standard_normal((n, 4))), columns=list("abcy")).assign(x=x)
    for name, count in seen.items():
        frame.loc[count:, name] = np.nan
    return frame


@pytest.mark.parametrize("lines", ["", "group g\nequal loadings intercepts"])
def test_its_density_is_the_one_of_the_observed_values(lines):
    """Of the two groups, the first is complete."""
    frame = rows(200, {"b": 120, "x": 110, "y": 150})
    problem = build_problem(MODEL + lines, frame.assign(g=np.arange(200) // 100) if lines else frame)
    target = Target(problem.prior, integrated_moments(problem.observations, problem.prior.units.centres))
    density = observed_density(problem.prior, problem.observations)
    points = density.start() + 0.1 * np.random.default_rng(1).standard_normal((3, target.size))
    (values, gradients), (expected, slopes) = target.evaluate(target.new_work(), points), density.evaluate(points)
    assert np.ptp(values - expected) < 1e-8
    np.testing.assert_allclose(gradients, slopes, atol=1e-8)


@pytest.mark.parametrize(("seen", "lines", "is_imputed"), [(20, "", False), (180, "", True), (20, "ordinal a", True)])
def test_it_is_for_much_that_is_missing_and_nothing_ordinal(seen, lines, is_imputed):
    frame = rows(200, {"b": seen})
    problem = build_problem(MODEL + lines, frame.assign(a=(frame["a"] > 3) * 1) if lines else frame)
    assert sampler_for(problem).target.has_levels != is_imputed


@pytest.mark.parametrize("name", ["b", "y"])
def test_a_column_with_one_value_in_a_hundred_mixes_like_a_whole_one(name):
    run = gibbs(MODEL, rows(3000, {name: 30}), 1000, chains=2, seed=1, jobs=1).run
    assert np.nanmin(run.diagnostics.ess_bulk) > 600


def test_a_covariate_that_is_nearly_latent_is_sampled_with_both_signs():
    posterior = gibbs(MODEL, rows(1000, {"x": 3}), 1500, chains=2, seed=1, jobs=1)
    negative = (posterior.draws["x -> F"] < 0).groupby(posterior.draws["chain"]).mean()
    assert negative.between(0.05, 0.95).all() and np.ptp(negative) < 0.15
