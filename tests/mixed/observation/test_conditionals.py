import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import Model
from dmgpy.mixed.observation.prediction.conditionals import hidden_draws
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT, worst, z_of_means, z_of_sds

FRAME = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 4)), columns=list("abcd"))


def point(problem, values):
    """Intercepts are 0 and variances 1, unless given."""
    usual = {
        p.name: float(p.kind == "variance") if p.value is None else p.value for p in problem.specification.parameters
    }
    return np.array([(usual | values)[name] for name in problem.columns])


def draw(problem, points, rows):
    return np.concatenate(
        list(hidden_draws(problem.specification.blocks[0], points, np.array(rows), np.random.default_rng(1)))
    )


def test_latents_and_missing_values_have_the_conditional_gaussians_moments():
    graph = "cyclic\nF -> a\nF -> b\nG -> c\nG -> d\nF -> G\nG -> F\nb <-> c"
    problem = build_problem(Model(graph), FRAME)
    values = {"F -> b": -2, "G -> d": 1e-6, "d <-> d": 1e-12, "F -> G": 0.5, "G -> F": 0.3, "b <-> c": 0.6}
    own = point(problem, values | {"_INT -> a": 1e8})[None]
    rows = [[1e8 + 1, np.nan, 2, np.nan], [1e8, 1, 1, 1e-6], [np.nan, 3, np.nan, -2e-6], [1e8 - 1, np.nan, 0, np.nan]]
    draws = draw(problem, own.repeat(4000, axis=0), rows)
    mean, covariance = problem.equations.mean(own)[0], problem.equations.covariance(own)[0]
    for r, row in enumerate(np.pad(rows, [(0, 0), (0, 2)], constant_values=np.nan)):
        k, h = np.flatnonzero(~np.isnan(row)), np.flatnonzero(np.isnan(row))
        gain = np.linalg.solve(covariance[np.ix_(k, k)], covariance[np.ix_(k, h)]).T
        root = np.linalg.cholesky(covariance[np.ix_(h, h)] - gain @ covariance[np.ix_(k, h)])
        white = np.linalg.solve(root, (draws[:, r, h] - mean[h] - gain @ (row[k] - mean[k])).T)
        assert np.abs(white.mean(axis=1)).max() < Z_LIMIT / np.sqrt(4000)
        assert np.abs(np.cov(white) - np.eye(len(h))).max() < Z_LIMIT * np.sqrt(2 / 4000)
        assert draws[:, r, k] == pytest.approx(np.tile(row[k], (4000, 1)), rel=1e-12, abs=1e-12)


def test_a_latent_without_error_is_its_indicator():
    problem = build_problem(Model.from_lavaan("F =~ a + b\na ~~ 0*a"), FRAME)
    draws = draw(problem, point(problem, {"F -> b": 1, "_INT -> a": 2})[None].repeat(9, axis=0), [[5.0, 0]])
    assert draws[:, 0, 2] == pytest.approx(3, abs=1e-6)


def test_ordinal_rows_match_quadrature_while_the_parameters_move():
    frame = FRAME.assign(a=np.arange(40) % 2, b=np.arange(40) % 3, c=np.arange(40) // 20)
    problem = build_problem(Model("F -> a\nF -> b\nF -> c\nF -> d\nordinal a b c"), frame)
    fixed = {"F -> d": 0.5, "a | t1": 0.3, "b | t1": -1, "b | t2": 1, "c | t1": -0.5, "_INT -> d": 1}
    settings = [(2.0, -1.5, 1.5), (2.6, -1.0, 2.2)]
    points = np.array([point(problem, fixed | {"F -> b": b, "F -> c": c, "F <-> F": v}) for b, c, v in settings])
    rows = [[1, 2, 0, 2.0], [0, 1, np.nan, np.nan], [1, 0, 1, -3.0]]
    draws = draw(problem, points[np.random.default_rng(2).integers(0, 2, 6000)], rows)
    grid = np.linspace(-9, 9, 1801)

    def density(row, b, c, variance):
        own = stats.norm.pdf(grid, 0, variance**0.5) * (1 if np.isnan(row[3]) else stats.norm.pdf(row[3], 1 + grid / 2))
        for level, loading, cuts in zip(row, (1, b, c), ([0.3], [-1, 1], [-0.5]), strict=False):
            if not np.isnan(level):
                low, high = np.r_[-np.inf, cuts, np.inf][int(level) :][:2]
                own = own * (stats.norm.cdf(high - loading * grid) - stats.norm.cdf(low - loading * grid))
        return own / own.sum()

    laws = np.array([np.mean([density(row, *own) for own in settings], axis=0) for row in rows])
    means, latents = laws @ grid, draws[None, :, :, 4]
    assert worst(z_of_means(latents, means)) < Z_LIMIT
    assert worst(z_of_sds(latents, np.sqrt(laws @ grid**2 - means**2))) < Z_LIMIT
    assert worst(z_of_means(latents, means * 1.1)) > Z_LIMIT
    assert (draws[:, 0, 1] > 1).all()
    assert (np.abs(draws[:, 1, 1]) < 1).all()
