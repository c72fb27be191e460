"""Posteriors against Stan, lavaan and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from dmgpy import Model, gibbs
from dmgpy.mixed.target import partition
from tests.harness import Z_LIMIT, worst, z_of_means, z_of_sds
from tests.mixed import twins
from tests.mixed.cases import chains_of, example_posterior, load, reference


@pytest.mark.parametrize("name", ["democracy", "abilities", "cycle"])
def test_means_and_sds_agree_with_stan(name):
    stan, posterior = reference(f"stan-{name}"), gibbs(*load(f"benchmarks/domains/{name}"), ess=4000, seed=1)
    draws = chains_of(posterior, stan.index)
    assert posterior.converged
    assert worst(z_of_means(draws, stan["mean"].to_numpy(), stan["mcse"].to_numpy())) < Z_LIMIT
    # Stan's sds come with no error. That of its means is a fair stand-in: for a Gaussian it is 1.4 times too large.
    assert worst(z_of_sds(draws, stan["sd"].to_numpy(), stan["mcse"].to_numpy())) < Z_LIMIT


def test_the_block_metric_of_large_models_agrees_with_stan(monkeypatch):
    monkeypatch.setattr(partition, "MOST_DENSE", 0)
    monkeypatch.setattr(partition, "SMALL_PART", 0)
    stan, posterior = reference("stan-abilities"), gibbs(*load("benchmarks/domains/abilities"), seed=1)
    assert [len(state.metric.parts) for state in posterior.run.states] == [12] * 4
    assert (
        worst(z_of_means(chains_of(posterior, stan.index), stan["mean"].to_numpy(), stan["mcse"].to_numpy())) < Z_LIMIT
    )


def distance_from_lavaan(posterior, lavaan):
    """In lavaan's standard errors. It may name a covariance in either order."""
    medians = posterior.summary()["median"]
    names = [name if name in medians else " <-> ".join(name.split(" <-> ")[::-1]) for name in lavaan.index]
    return np.abs((medians[names].to_numpy() - lavaan["estimate"]) / lavaan["se"]).max()


@pytest.mark.parametrize(
    ("name", "limit"),
    [("democracy", 0.75), ("abilities", 0.75), ("abilities-missing", 1), ("abilities-ordinal", 1), ("aspirations", 1)],
)
def test_default_medians_are_near_lavaan(name, limit):
    posterior = example_posterior(name)
    assert posterior.converged
    assert distance_from_lavaan(posterior, reference(f"lavaan-{name}")) < limit


def test_equal_loadings_are_near_lavaan():
    lavaan = reference("lavaan-democracy-equal")
    posterior = gibbs(Model.from_lavaan(lavaan.attrs["model"]), load("examples/democracy")[1], seed=1)
    assert distance_from_lavaan(posterior, lavaan) < 1
    assert (posterior.draws["dem60 -> y2"] == posterior.draws["dem65 -> y6"]).all()


def known_means(names):
    return "".join(f"_INT -> {name} 0 1 true\n" for name in names)


@pytest.mark.parametrize("n", [2, 20])
def test_a_complete_graph_has_the_inverse_wishart_posterior(n):
    frame, u = twins.noise("abcd", n), np.eye(4)
    u[0, 0], u[0, 1], u[1, 0] = 3, 0.5, 0.5
    model = Model("correlated a b c d", "df 9\na <-> a 3\na <-> b 0.5\n" + known_means("abcd"))
    exact = stats.invwishart(9 + 4 - 1 + n, u + frame.T.to_numpy() @ frame.to_numpy())
    i, j = np.triu_indices(4)
    draws = chains_of(gibbs(model, frame, seed=1), [f"{'abcd'[k]} <-> {'abcd'[m]}" for k, m in zip(i, j, strict=True)])
    assert worst(z_of_means(draws, exact.mean()[i, j])) < Z_LIMIT
    assert worst(z_of_sds(draws, np.sqrt(exact.var()[i, j]))) < Z_LIMIT


def test_m_counts_every_variable_unless_per_district():
    frame = twins.noise("abc", 10)
    for line, m in (("df 2", 3), ("df 2 per-district", 1)):
        draws = chains_of(gibbs(Model("variables a", f"{line}\n" + known_means("abc")), frame, seed=1), ["b <-> b"])
        exact = stats.invgamma((2 + 2 * m + 10) / 2 - 1, scale=(1 + frame.b @ frame.b) / 2)
        assert worst(z_of_means(draws, exact.mean())) < Z_LIMIT


def test_a_regression_with_known_variance_has_the_gaussian_posterior():
    frame = twins.noise("xzy", 12)
    posterior = gibbs(Model("x -> y\nz -> y", "df 1\nx -> y 2 0.1\n_INT -> y -1 4\ny <-> y 1.5 true"), frame, seed=1)
    design, precision = np.column_stack([frame.x, frame.z, np.ones(12)]), np.diag([10, 1, 0.25])
    covariance = np.linalg.inv(precision + design.T @ design / 1.5)
    mean = covariance @ (precision @ [2, 0, -1] + design.T @ frame.y / 1.5)
    draws = chains_of(posterior, ["x -> y", "z -> y", "_INT -> y"])
    assert worst(z_of_means(draws, mean)) < Z_LIMIT
    assert worst(z_of_sds(draws, np.sqrt(covariance.diagonal()))) < Z_LIMIT


def test_the_default_prior_of_a_lone_variance():
    y = twins.noise("y", 6).y
    s2 = y.var()

    def density(v):  # with the intercept, N(mean, 100 s^2), integrated out
        return (1 + v / s2) ** -2 * v**-2.5 * np.exp(-2.5 * s2 / v) / np.sqrt(v / 6 + 100 * s2)

    exact = integrate.quad(lambda v: np.log(v) * density(v), 0, np.inf)[0] / integrate.quad(density, 0, np.inf)[0]
    assert (
        worst(z_of_means(np.log(chains_of(gibbs("variables y", y.to_frame(), seed=1), ["y <-> y"])), exact)) < Z_LIMIT
    )


@pytest.mark.parametrize("is_imputed", [True, False])
def test_many_rows_with_one_gap_have_the_monotone_closed_form(is_imputed, monkeypatch):
    """Under an inverse Wishart, Var(a) and the regression of b on a are independent, and only `a` is always seen."""
    if is_imputed:
        monkeypatch.setattr("dmgpy.mixed.observation.gaussian.pattern_moments.LEAST_SHARE", 1.0)
    frame = twins.noise("abc", 60)
    frame.loc[20:, ["b", "c"]] = np.nan
    posterior = gibbs(Model("correlated a b c", "df 4\n" + known_means("abc")), frame, ess=3000, seed=1)
    assert (posterior.run.states[0].table is not None) == is_imputed
    aa, ab, bb = np.moveaxis(chains_of(posterior, ["a <-> a", "a <-> b", "b <-> b"]), 2, 0)
    seen = frame.dropna()[["a", "b"]].to_numpy()
    s = np.eye(2) + seen.T @ seen
    residual = stats.invgamma((4 + 1 + 20) / 2, scale=(s[1, 1] - s[0, 1] ** 2 / s[0, 0]) / 2)
    variance = stats.invgamma((4 + 60) / 2, scale=(1 + frame.a @ frame.a) / 2)
    draws = np.stack([aa, ab / aa, bb - ab**2 / aa], axis=2)
    assert worst(z_of_means(draws, [variance.mean(), s[0, 1] / s[0, 0], residual.mean()])) < Z_LIMIT
    assert worst(z_of_sds(draws, [variance.std(), np.sqrt(residual.mean() / s[0, 0]), residual.std()])) < Z_LIMIT


def test_a_probit_regression_agrees_with_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, 25)
    frame = pd.DataFrame({"x": x, "y": np.where(0.6 * (x - 3) + rng.normal(size=25) > 0.4, "yes", "no")})
    slope, cut = np.meshgrid(np.linspace(-1, 5, 301), np.linspace(-4, 5, 301))  # the cut is for centred x
    latent = slope[..., None] * (x - x.mean()) - cut[..., None]
    log = stats.norm.logcdf(np.where(frame.y == "yes", latent, -latent)).sum(axis=2)
    weight = np.exp(log - slope**2 * x.var(ddof=1) / 4 - cut**2 / 50)
    exact = np.array([slope, cut + slope * x.mean()]).reshape(2, -1)
    mean = np.average(exact, axis=1, weights=weight.ravel())
    draws = chains_of(gibbs("x -> y\nordinal y", frame, ess=3000, seed=1), ["x -> y", "y | t1"])
    assert worst(z_of_means(draws, mean)) < Z_LIMIT
    assert worst(z_of_sds(draws, np.sqrt(np.cov(exact, aweights=weight.ravel(), bias=True).diagonal()))) < Z_LIMIT


def test_the_predictive_density_is_the_student_t():
    frame, test = twins.noise("ab", 15), twins.noise("ab", 15)[:4] + 0.5
    test.loc[0, "b"] = np.nan
    result = gibbs(Model("a <-> b", "df 3\n" + known_means("ab")), frame, seed=1).predictive_loglik(test[["b", "a"]])
    shape = (np.eye(2) + frame.T.to_numpy() @ frame.to_numpy()) / (3 + 15)
    exact = stats.multivariate_t(shape=shape, df=3 + 15).logpdf(test[1:]).sum()
    exact += stats.t(3 + 15, scale=np.sqrt(shape[0, 0])).logpdf(test.a[0])
    assert abs(result.sum - exact) < Z_LIMIT * result.mcse < 0.1
    assert result.mean == pytest.approx(result.sum / 4)


def test_the_predictive_probabilities_of_ordinal_rows_add_to_one():
    posterior = example_posterior("abilities-ordinal")
    rows = pd.DataFrame(np.nan, range(16), posterior.problem.specification.observed)
    rows["x4"], rows["x5"] = np.mgrid[1:5, 1:5].reshape(2, -1)
    probabilities = np.exp(posterior.predictive_loglik(rows).rows)
    seen = load("examples/abilities-ordinal")[1].groupby(["x4", "x5"]).size().unstack(fill_value=0) / 301
    assert probabilities.sum() == pytest.approx(1, abs=0.01)
    assert np.abs(probabilities - seen.to_numpy().ravel()).max() < 0.03  # sampling error in 301 rows is 0.02
