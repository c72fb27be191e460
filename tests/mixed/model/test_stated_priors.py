"""Priors that are stated as distributions, against their densities in SciPy and against quadrature."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import dmgpy
from dmgpy import Model
from dmgpy.errors import InputError
from dmgpy.mixed.evidence.joint import Joint
from dmgpy.mixed.evidence.marginal import log_prior_constant
from dmgpy.mixed.evidence.prior_normalizer import independent_errors
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.explicit import Density
from tests.mixed import twins
from tests.mixed.cases import load

TESTS = load("examples/abilities")[1]

SPREADS = [
    *("half_normal(2)[sd]", "normal(1, 2)[sd]", "half_t(3, 2)[sd]", "half_cauchy(2)[sd]", "cauchy(0, 2)[var]"),
    *("exponential(2)[sd]", "gamma(2, 3)", "gamma(1, .5)[sd]", "inv_gamma(2, 3)[var]", "lognormal(1, .5)[prec]"),
]


@pytest.mark.parametrize("text", SPREADS)
def test_a_variance_has_its_normalised_density_and_its_draws(text):
    prior = build_problem(Model("variables a", f"a <-> a {text}"), 3 * twins.noise("a", 20)).prior
    (errors,), logs = independent_errors(prior), np.linspace(-4, 3, 15)
    (variance,) = errors.parameters
    v = np.exp(logs) * prior.units.of(variance)
    joint = Joint(Density(errors.target()))
    values, slopes = joint(logs[:, None])
    constant = log_prior_constant(prior, np.random.default_rng(0), ["a"]).value
    assert values - constant == pytest.approx(twins.log_stated_variance(variance.prior, v) + np.log(v))
    assert slopes[:, 0] == pytest.approx((joint(logs[:, None] + 1e-6)[0] - values) / 1e-6, rel=1e-4, abs=1e-4)

    grid = np.linspace(-40, 40, 8001)
    masses = np.exp(twins.log_stated_variance(variance.prior, np.exp(grid)) + grid) * 0.01
    draws = np.log(prior.variances[variance].draw(4000, np.random.default_rng(1)) * prior.units.of(variance))
    assert stats.kstest(draws, lambda x: np.interp(x, grid, masses.cumsum() - masses / 2)).pvalue > 0.001


@pytest.mark.parametrize(
    ("line", "density"),
    [
        ("a <-> b beta(5, 2)", stats.beta(5, 2, -1, 2)),
        ("a <-> b normal(0.5, 0.5)", stats.truncnorm(-3, 1, 0.5, 0.5)),
        ("correlations lkj(3)", stats.beta(3, 3, -1, 2)),
    ],
)
def test_a_score_is_the_integral_over_deviations_and_correlation(line, density):
    frame = twins.noise("ab", 12)
    model = Model("a <-> b", f"a <-> a half_normal(2)[sd]\nresiduals gamma(2, 1)[sd]\n{line}")
    s = (len(frame) - 1) * frame.cov().to_numpy()
    sd = np.arange(0.05, 9, 0.1)
    a, b, r = np.meshgrid(sd, sd, np.arange(-0.99, 1, 0.02), sparse=True)
    squares = (s[0, 0] / a**2 - 2 * r * s[0, 1] / a / b + s[1, 1] / b**2) / (1 - r**2)
    logs = -len(frame) * np.log(2 * np.pi * a * b * np.sqrt(1 - r**2)) - squares / 2
    logs = logs + stats.halfnorm.logpdf(a, scale=2) + stats.gamma.logpdf(b, 2) + density.logpdf(r)
    score = dmgpy.score_bidirected(model, frame, seed=1, jobs=1)
    expected = logsumexp(logs) + np.log(0.1 * 0.1 * 0.02)
    assert score.log_marginal_likelihood == pytest.approx(expected, abs=4 * score.standard_error + 0.002)


def test_the_normaliser_of_several_correlations_is_their_integral():
    model = Model("correlated a b c", "correlations lkj(2)\na <-> b beta(4, 2)\nresiduals gamma(3, 3)[sd]")
    prior, rng = build_problem(model, twins.noise("abc", 20)).prior, np.random.default_rng(0)
    x, y, z = np.meshgrid(*[np.arange(-0.99, 1, 0.02)] * 3, sparse=True)
    volume = ((1 + 2 * x * y * z - x**2 - y**2 - z**2).clip(0) * (1 + x) ** 3 * (1 - x)).sum() * 0.02**3
    expected = np.log(volume) - sum(factor.log_constant for factor in prior.variances.values())
    found = log_prior_constant(prior, rng, ["a", "b", "c"])
    assert found.value == pytest.approx(expected, abs=4 * found.standard_error + 0.001)


def test_the_mode_is_that_of_the_stated_quantity():
    frame = twins.noise("a", 15)
    found = dmgpy.fit(Model("variables a\n_INT -> a = 0", "a <-> a gamma(3, 2)"), frame, method="map")
    precision = (3 - 1 + 15 / 2) / (2 + (frame["a"] ** 2).sum() / 2)
    assert found.summary().loc["a <-> a", "estimate"] == pytest.approx(1 / precision, rel=1e-4)


def test_a_line_for_one_parameter_beats_its_class():
    text = 'f =~ a + b + prior("normal(1, .5)")*c\nf ~ x + z\na ~~ prior("gamma(3, 3)[sd]")*a'
    text += "\nprior loadings normal(0, 2)"
    result = dmgpy.check(Model(text, "residuals gamma(1, .5)\nregressions normal(0, .1)"))
    priors = result.priors
    assert [priors[f"f -> {name}"] for name in "abc"] == ["fixed at 1", "N(0, 4)", "N(1, 0.25)"]
    assert priors["x -> f"] == "N(0, 0.01)"
    assert priors["a <-> a"] == "gamma(3, 3) on the standard deviation"
    assert priors["b <-> b"] == "gamma(1, 0.5) on the precision"
    assert "gamma" not in priors["x <-> x"] + priors["f <-> f"]
    assert dmgpy.check(result.to_graph()).priors == priors


@pytest.mark.parametrize("group", [None, "g"])
def test_a_regression_on_a_latent_is_no_loading(group):
    text = "f =~ a + b + c\nh =~ d + e + f\ny ~ f + x"
    model = Model(text, "loadings normal(1, 0.5)\nregressions normal(0, 0.25)", group=group)
    result, end = dmgpy.check(model), " @ group 2" if group else ""
    assert {result.priors[name + end] for name in ("f -> y", "x -> y")} == {"N(0, 0.0625)"}
    assert {result.priors[name + end] for name in ("f -> b", "h -> f")} == {"N(1, 0.25)"}
    assert dmgpy.check(result.to_graph()).priors == result.priors


def test_priors_that_cannot_apply_say_why():
    assert "f -> a has no effect" in dmgpy.check('f =~ prior("normal(1, 1)")*a + b + c').warnings[0]
    assert "no free loadings" in dmgpy.check(Model("a -> b", "loadings normal(0, 1)")).warnings[0]
    with pytest.raises(InputError, match="line 2: .*also an inverse Wishart from the `df` line"):
        dmgpy.check(Model("a <-> b", "df 3\na <-> b beta(2, 2)"))


def with_cross_loadings(sd):
    factors = {"visual": (1, 2, 3), "textual": (4, 5, 6), "speed": (7, 8, 9)}
    return "\n".join(
        f"{name} =~ x{k}" if is_main else f'{name} =~ prior("normal(0, {sd})")*x{k}'
        for is_main in (True, False)
        for name, main in factors.items()
        for k in range(1, 10)
        if (k in main) == is_main
    )


def test_small_variance_cross_loadings_are_shown():
    posterior = dmgpy.gibbs(with_cross_loadings(0.1), TESTS, seed=1, jobs=1)
    loadings = [line for line in posterior.to_text().splitlines() if re.match(r"  [a-z]+ -> x", line)]
    assert len(loadings) == 27
    assert sum(line.endswith("by the prior") for line in loadings) == 24
    assert 0.1 < posterior.summary().loc["visual -> x9", "mean"] < 0.3
    assert len(build_problem(with_cross_loadings(10), TESTS).undetermined) >= 24


def test_priors_in_groups():
    text = with_cross_loadings(0.1) + '\ngroup school\nx1 ~~ prior(c("gamma(2, 3)", "gamma(4, 5)"))*x1'
    result = dmgpy.check(Model(text, "lv.variances half_normal(1)[sd]"), TESTS)
    first, second = (block.name for block in result.specification.blocks)
    assert result.priors[f"x1 <-> x1 @ {first}"].startswith("gamma(2, 3)")
    assert result.priors[f"x1 <-> x1 @ {second}"].startswith("gamma(4, 5)")
    assert result.priors[f"speed <-> speed @ {second}"].startswith("half_normal(1)")
    assert result.identified_by_prior == result.unidentified != []


def test_a_correlation_identifies_a_bow_but_not_a_scale():
    frame = twins.noise("abcdef", 30)
    assert not build_problem("a -> b\na <-> b\nprior a <-> b normal(0, .1)", frame).undetermined
    text = 'f =~ NA*a + b + c\ng =~ d + e + f1\nf ~~ prior("normal(0.3, .1)")*g'
    assert "f <-> f" in build_problem(text, frame.rename(columns={"f": "f1"})).undetermined
