"""Rows that lack a factor of a product, against quadrature over that factor."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import dmgpy
from dmgpy.errors import InputError
from tests.harness import Z_LIMIT

MODEL = "z ~ x\ny ~ x + z + x:z"
NAMES = ["_INT -> z", "x -> z", "z <-> z", "_INT -> y", "x -> y", "z -> y", "x:z -> y", "y <-> y"]


def table(n=150, binary=False):
    """z is missing more often where y is high."""
    rng = np.random.default_rng(2)
    x = rng.normal(1, 1, n)
    z = (rng.random(n) < 0.4).astype(float) if binary else 2 + 0.3 * x + rng.normal(size=n)
    y = 0.2 * x + 0.3 * z + 0.6 * x * z + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": y}), stats.zscore(y) + 0.5 * rng.normal(size=n) > 0.5


WHOLE, LACKING = table()
TABLE = WHOLE.assign(z=WHOLE.z.mask(LACKING))


def log_densities(values, rows=TABLE):
    """Of each row's z and y, given x."""
    a, b, z_variance, c, of_x, of_z, of_product, y_variance = values
    x, z, y = (rows[[name]].to_numpy() for name in "xzy")
    grid, step = np.linspace(-6, 10, 201, retstep=True)
    nodes = np.where(np.isnan(z), grid, z)
    logs = stats.norm.logpdf(nodes, a + b * x, abs(z_variance) ** 0.5)
    logs += stats.norm.logpdf(y, c + of_x * x + (of_z + of_product * x) * nodes, abs(y_variance) ** 0.5)
    return np.where(np.isnan(z[:, 0]), logsumexp(logs, axis=1) + np.log(step), logs[:, 0])


@pytest.fixture(scope="module")
def posterior():
    return dmgpy.gibbs(MODEL, TABLE, 400, chains=2, seed=1, jobs=1)


def test_the_maximum_and_its_sandwich_are_those_of_quadrature():
    fit = dmgpy.fit(MODEL, TABLE)
    found = fit.summary().loc[NAMES]
    point = found["estimate"].to_numpy()
    scores = optimize.approx_fprime(point, log_densities, 1e-7)
    covariate = stats.norm.logpdf(TABLE.x, TABLE.x.mean(), TABLE.x.std(ddof=0)).sum()
    assert scores.sum(axis=0) == pytest.approx(0, abs=5e-3)
    assert fit.loglik == pytest.approx(log_densities(point).sum() + covariate, abs=1e-5)

    def gradient(values):
        return optimize.approx_fprime(values, lambda values: log_densities(values).sum(), 1e-5)

    inverse = np.linalg.inv(optimize.approx_fprime(point, gradient, 1e-4))
    assert found["se"].to_numpy() == pytest.approx(np.sqrt(-inverse.diagonal()), rel=0.01)
    assert found["robust_se"].to_numpy() == pytest.approx(np.linalg.norm(scores @ inverse, axis=0), rel=0.01)
    assert (fit.df, fit.n_parameters, fit.chisq) == (0, 10, None)


def test_rows_densities_are_those_of_quadrature(posterior):
    draw = posterior.draws.iloc[0]
    expected = log_densities(draw[NAMES]) + stats.norm.logpdf(TABLE.x, draw["_INT -> x"], draw["x <-> x"] ** 0.5)
    assert posterior.to_arviz(draws=1).log_likelihood["rows"].to_numpy()[0, 0] == pytest.approx(expected, abs=1e-6)


def test_the_sampler_and_the_marginal_likelihood_agree_with_the_likelihood(posterior):
    """With its coefficient at 0, a product changes nothing."""
    fit, draws = dmgpy.fit(MODEL, TABLE).summary().loc["x:z -> y"], posterior.summary().loc["x:z -> y"]
    assert abs(draws["mean"] - fit["estimate"]) < 0.2 * fit["se"]
    runs = [dmgpy.gibbs(f"z ~ x\ny ~ x + z{end}", TABLE, 400, chains=2, seed=1, jobs=1) for end in (" + 0*x:z", "")]
    found = dmgpy.compare([*runs, posterior], jobs=1).table
    at_zero, without, free = found["log_marginal_likelihood"]
    assert abs(at_zero - without) < Z_LIMIT * np.hypot(*found["standard_error"].iloc[:2])
    assert free > without + 5 and found["elpd_loo"].iloc[2] > found["elpd_loo"].iloc[1] + 5


def test_a_missing_category_is_imputed_with_its_product():
    whole, lacking = table(3000, binary=True)
    posterior = dmgpy.gibbs("y ~ x + z + x:z", whole.assign(z=whole.z.mask(lacking)), 300, 100, seed=1, jobs=1)
    found = posterior.summary().loc[["x -> y", "z -> y", "x:z -> y", "_INT -> z"]]
    assert (abs(found["mean"] - [0.2, 0.3, 0.6, 0.4]) < 3 * found["sd"]).all()


@pytest.mark.parametrize("model", [MODEL, "y ~ x + z + x:z + z:z"])
def test_a_product_has_the_moments_that_it_has_in_the_complete_rows(model):
    whole, lacking = table(4000)
    parameters = dmgpy.check(model, whole.assign(z=whole.z.mask(lacking))).specification.parameters
    slopes = {p.source: p.value for p in parameters if p.target == "x:z" and p.kind == "coefficient"}
    design = np.column_stack([np.ones(4000), *(whole[name.split(":")].prod(axis=1) for name in slopes)])
    assert list(slopes.values()) == pytest.approx(np.linalg.lstsq(design, whole.x * whole.z)[0][1:], abs=0.05)


def test_a_missing_value_reaches_the_other_root_of_its_square():
    """Half of the rows that lack z have it far below 0, and a chain starts them all at one value."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    rows = pd.DataFrame(
        {"z": np.where(abs(z) + rng.random(2000) > 2.3, np.nan, z), "y": z**2 + rng.normal(0, 0.05, 2000)}
    )
    found = dmgpy.gibbs("y ~ z + z:z", rows, 300, 100, chains=4, seed=1, jobs=1).summary().loc["_INT -> z"]
    assert found["rhat"] < 1.05 and abs(found["mean"] - z.mean()) < 2 * found["sd"]


def test_the_fit_is_not_tested_but_r_squared_is_given(posterior):
    found = dmgpy.assess(posterior)
    assert "a factor of a product is missing in rows" in found.undefined["ppp"]
    assert found.r_squared.loc["y", "mean"] == pytest.approx(1 - 1 / WHOLE.y.var(), abs=0.04)


@pytest.mark.parametrize(
    ("model", "cause"),
    [("y ~ z + z:z", "or is the square of one, in rows"), (f"{MODEL}\nordinal y", "the model has ordinal columns")],
)
def test_only_the_sampler_takes_rows_with_no_closed_form(model, cause):
    rows = TABLE.assign(y=(TABLE.y > 2).astype(int) if "ordinal" in model else TABLE.y, school=np.arange(150) // 5)
    posterior = dmgpy.gibbs(model, rows, 200, seed=1, jobs=1)
    assert "mean" in posterior.to_text()
    for refused in (
        lambda: dmgpy.fit(model, rows),
        lambda: dmgpy.cross_validate(posterior),
        lambda: dmgpy.marginal_likelihood(posterior),
        lambda: dmgpy.gibbs(dmgpy.Model(model, cluster="school"), rows),
    ):
        with pytest.raises(InputError, match=cause):
            refused()
