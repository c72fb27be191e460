import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import InputError, Model, gibbs
from dmgpy.mixed.evidence.sensitivity import sensitivity
from dmgpy.mixed.evidence.simulation import prior_predictive
from dmgpy.mixed.power_scaling import conflict_warnings
from tests.harness import Z_LIMIT, worst, z_between, z_of_means
from tests.mixed.cases import ROOT, example_posterior, load

TESTS = load("examples/abilities")[1]


def conflicts(posterior):
    return conflict_warnings(posterior.problem, posterior.run.draws)


@pytest.mark.parametrize(("centre", "diagnosis"), [(4.9, ""), (4.6, "sensitive"), (4.2, "conflict")])
def test_power_scaling_of_a_normal_mean_is_exact(centre, diagnosis):
    frame = TESTS[["x1"]]
    posterior = gibbs(Model("x1 <-> x1 = 1", f"_INT -> x1 {centre} 0.025"), frame, 20_000, seed=1)
    found, share = sensitivity(posterior).table.loc["_INT -> x1"], 40 / 341
    shift = share * (1 - share) * (centre - frame["x1"].mean()) * math.sqrt(341)
    assert abs(found["shift"] - shift) < Z_LIMIT * found["shift_mcse"] < 0.2
    assert abs(found["share"] - share) < Z_LIMIT * found["share_mcse"]
    assert found["diagnosis"] == diagnosis


def test_the_shift_of_a_variance_is_the_derivative_of_its_conjugate_mean():
    values = TESTS["x1"][:40]
    model = Model("variables x1", "df 8\nx1 <-> x1 3\n_INT -> x1 5 1 true")
    found = sensitivity(gibbs(model, values.to_frame(), 20_000, seed=1)).table.loc["x1 <-> x1"]

    def posterior(power):
        return stats.invgamma(20 + 5 * power - 1, scale=(((values - 5) ** 2).sum() + 3 * power) / 2)

    shift = (posterior(1.001).mean() - posterior(0.999).mean()) / 0.002 / posterior(1).std()
    assert abs(found["shift"] - shift) < Z_LIMIT * found["shift_mcse"] < 0.2


def test_df_1_conflicts_with_the_democracy_data():
    priors = "df 1\nind60 -> x1 1 1 true\ndem60 -> y1 1 1 true\ndem65 -> y5 1 1 true"
    model = Model((ROOT / "examples/democracy.graph").read_text(), priors)
    warnings = gibbs(model, load("examples/democracy")[1], 15_000, seed=1).warnings
    (warning,) = [text for text in warnings if text.startswith("The prior and the data conflict")]
    assert "dem60 <-> dem60" in warning


def test_an_intercept_held_far_from_its_column_is_named():
    frame = TESTS[["x1", "x2"]][:50] + [1000, -6]
    (warning,) = conflicts(gibbs(Model("variables x1 x2", "df 3"), frame, 2000, seed=1))
    assert "_INT -> x1" in warning
    assert "x2" not in warning


@pytest.mark.parametrize("name", ["democracy", "democracy-stated", "abilities", "abilities-missing", "aspirations"])
def test_the_examples_have_no_conflict(name):
    assert conflicts(example_posterior(name)) == []


def test_the_default_prior_is_silent_on_a_large_district_in_any_units():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((100, 2)) @ rng.standard_normal((2, 12)) + 0.5 * rng.standard_normal((100, 12))
    frame = pd.DataFrame(rows * np.logspace(-6, 6, 12) + 1e3).add_prefix("v")
    posterior = gibbs(nx.complete_graph(frame.columns), frame, 3000, seed=1)
    assert conflicts(posterior) == []
    assert sensitivity(posterior).table["shift"].abs().max() < 0.6


def test_a_run_too_short_to_judge_is_silent():
    posterior = gibbs(Model("x1 -> x2", "df 500"), TESTS, 1, seed=1)
    assert conflicts(posterior) == []
    assert sensitivity(posterior).table.empty


def test_centring_undoes_a_shift_of_the_data():
    """The latent and the ordinal variable have intercepts of 0 in a log, so their origins move with a covariate."""
    graph, found = "x9 -> F\nF -> x1\nF -> x2\nF -> sex\nordinal sex", []
    for shift in (0, 50):
        posterior = gibbs(graph, TESTS.assign(x9=TESTS["x9"] + shift), 2000, seed=shift)
        origins, centred = posterior.problem.prior.origins, posterior.values.copy()
        centred[:, origins.columns] -= origins.offsets(centred)
        found.append(centred[None, :, centred.std(axis=0) > 1e-9])
    assert worst(z_between(*found)) < Z_LIMIT


def test_prior_draws_have_the_inverse_wishart_moments():
    model = Model("correlated x1 x2 x3", "df 12\nx1 <-> x1 2\nx1 <-> x2 0.5")
    draws = prior_predictive(model, TESTS[["x1", "x2", "x3", "x4"]], seed=1).draws
    names = ["x1 <-> x1", "x1 <-> x2", "x2 <-> x3", "x4 <-> x4"]
    assert worst(z_of_means(draws[names].to_numpy()[None], np.array([2 / 12, 0.5 / 12, 0, 1 / 16]))) < Z_LIMIT


def test_the_default_prior_is_centred_on_the_data():
    found = prior_predictive("x1 -> x2", TESTS, seed=1)
    assert stats.kstest(found.draws["x1 <-> x1"] / TESTS["x1"].var(), lambda v: v / (1 + v)).pvalue > 0.001
    summary = found.summary().loc[[("x1", "mean"), ("x1", "sd"), ("x2", "mean")]]
    assert (abs(summary["below"] - 0.5) < Z_LIMIT * summary["below_mcse"]).all()
    assert found.warnings == []


def test_simulated_tables_follow_their_draw():
    found = prior_predictive("F -> x1\nF -> x2\nF -> x3\nx1 <-> x3", TESTS, 10, seed=1)
    table, equations = found.table(3, 20_000), found.problem.equations
    mean, covariance = equations.mean(found.values)[3, :3], equations.covariance(found.values)[3, :3, :3]
    white = np.linalg.solve(np.linalg.cholesky(covariance), (table - mean).T)
    assert abs(white.mean(axis=1)).max() < Z_LIMIT / math.sqrt(20_000)
    assert abs(np.cov(white) - np.eye(3)).max() < Z_LIMIT / math.sqrt(10_000)
    assert found.rows.shape == (10, 3)


def test_ordinal_cells_are_levels():
    rows = prior_predictive("x1 -> sex\nordinal sex", TESTS, seed=1).rows
    assert abs((rows["sex"] == "1").mean() - 0.5) < Z_LIMIT * 0.5 / math.sqrt(len(rows))


def test_a_prior_that_rules_the_data_out_says_so():
    found = prior_predictive(Model("variables x1", "df 3"), TESTS[["x1"]] + 100, seed=1)
    assert "the mean of x1" in found.warnings[0]
    with pytest.raises(InputError, match="number of draws"):
        prior_predictive("x1 -> x2", TESTS, 0)
