"""What `gibbs` does with real data's quirks, and what it returns."""

import numpy as np
import pandas as pd
import pytest

from dmgpy import CovarianceData, Model, gibbs
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT, worst, z_between, z_of_means
from tests.mixed import twins
from tests.mixed.cases import chains_of, example_posterior, load

ABILITIES, TESTS = load("examples/abilities")
VISUAL = "visual -> x1\nvisual -> x2\nvisual -> x3\n"


def standardized(posterior, names):
    columns = [list(posterior.run.names).index(name) for name in names]
    return posterior.standardized_values[:, columns].reshape(4, -1, len(names))


def free_names(posterior):
    return [p.name for p in posterior.problem.specification.parameters if p.value is None and p.kind != "intercept"]


def said(posterior, *words):
    return any(all(word in warning for word in words) for warning in posterior.warnings)


def test_units_origins_and_orders_change_nothing():
    (model, frame), posterior = load("examples/democracy"), example_posterior("democracy")
    moved = frame * np.geomspace(1e-6, 1e8, 11) + [0, 1, 0, 5, 1e8, 0, 0, -1e8, 0, 0, 3]
    lines = [*model.statements[11:], *model.statements[:11]]  # the markers are held by name
    other = gibbs(Model(lines, "ind60 -> x1 1 1 true\ndem60 -> y1 1 1 true"), moved.iloc[::-1, ::-1], seed=2)
    names = free_names(posterior)
    theirs = [name if name in other.run.names else " <-> ".join(name.split(" <-> ")[::-1]) for name in names]
    assert other.converged
    assert worst(z_between(standardized(posterior, names), standardized(other, theirs))) < Z_LIMIT
    assert worst(z_of_means(chains_of(other, ["_INT -> y2"]) - 1e8, (moved.y2 - 1e8).mean())) < Z_LIMIT


def test_a_covariance_matrix_gives_the_posterior_of_its_rows():
    rows, matrix = example_posterior("abilities"), CovarianceData(TESTS.filter(like="x").iloc[:, 1:].cov(), 301)
    names = free_names(rows)
    assert worst(z_between(chains_of(rows, names), chains_of(gibbs(ABILITIES, matrix, seed=2), names))) < Z_LIMIT


def test_the_seed_alone_fixes_the_draws():
    one, two, other = (gibbs(VISUAL, TESTS, 300, chains=3, seed=s, jobs=j) for s, j in ((1, 1), (1, 3), (2, 1)))
    assert one.draws.equals(two.draws)
    assert not one.draws.equals(other.draws)


def test_three_numbers_keep_the_steps_that_dmgbayes_kept():
    whole, thinned = gibbs(VISUAL, TESTS, 50, seed=1), gibbs(VISUAL, TESTS, 50, 10, 7, seed=1)
    assert thinned.converged is None
    np.testing.assert_array_equal(thinned.values, whole.values[10::7])


def test_implied_covariance_and_standardized_values_equal_their_twins():
    posterior = gibbs(*load("examples/aspirations", 329), 40, seed=1)
    specification, draws = posterior.problem.specification, posterior.draws
    covariances = np.array([twins.moments(specification, draw)[1] for draw in posterior.values])
    np.testing.assert_allclose(posterior.implied_covariance, covariances.mean(axis=0)[:10, :10])
    sd = pd.DataFrame(np.sqrt(covariances.diagonal(0, 1, 2)), columns=specification.variables)
    expected = (draws["RIQ -> RGenAsp"] * sd.RIQ / sd.RGenAsp).mean()
    assert posterior.summary().loc["RIQ -> RGenAsp", "standardized"] == pytest.approx(expected)
    np.testing.assert_array_equal(draws["loop"], draws["FGenAsp -> RGenAsp"] * draws["RGenAsp -> FGenAsp"])


def test_the_compiled_covariance_equals_its_twin_past_one_strip():
    graph = "".join(f"y{k // 2} -> y{k}\ny{k - 1} <-> y{k}\n" for k in range(39, 0, -1))
    problem = build_problem(graph, twins.noise([f"y{k}" for k in range(40)], 50))
    values = np.random.default_rng(0).normal(size=(2, len(problem.columns)))
    expected = [twins.moments(problem.specification, draw)[1] for draw in values]
    np.testing.assert_allclose(problem.equations.covariance(values), expected, atol=1e-9)


def test_a_latent_with_covariates_keeps_the_intercept_zero_and_the_means_right():
    posterior = gibbs(VISUAL + "ageyr -> visual\nschool -> visual\nageyr <-> school", TESTS, seed=1)
    assert (posterior.draws["_INT -> visual"] == 0).all()
    means = posterior.problem.equations.mean(posterior.values)[:, :5].reshape(4, -1, 5)
    expected = [TESTS.ageyr.mean(), (TESTS.school == "Pasteur").mean(), *TESTS[["x1", "x2", "x3"]].mean()]
    assert posterior.problem.specification.observed[1] == "school[Pasteur]"
    assert worst(z_of_means(means, expected)) < Z_LIMIT


def test_a_growth_curve_far_from_zero():
    rng = np.random.default_rng(0)
    level, slope = rng.normal(1e4, 2, (400, 1)), rng.normal(0.5, 0.4, (400, 1))
    frame = pd.DataFrame(level + slope * np.arange(4) + rng.normal(size=(400, 4)), columns=list("abcd"))
    lines = "i =~ 1*a + 1*b + 1*c + 1*d\ns =~ 0*a + 1*b + 2*c + 3*d\na + b + c + d ~ 0*1\ni + s ~ 1"
    posterior = gibbs(Model.from_lavaan(lines), frame, seed=1)
    summary = posterior.summary().loc[["_INT -> i", "_INT -> s", "i <-> i", "s <-> s"]]
    assert posterior.converged
    assert (abs(summary["mean"] - [1e4, 0.5, 4, 0.16]) < 3 * summary["sd"]).all()


def test_a_single_indicator_with_no_error_is_its_latent():
    plain = gibbs("x4 -> x1", TESTS, seed=1)
    latent = gibbs(Model.from_lavaan("f =~ x4\nx1 ~ f"), TESTS, seed=2)
    assert (
        worst(z_between(chains_of(plain, ["x4 -> x1", "x4 <-> x4"]), chains_of(latent, ["f -> x1", "f <-> f"])))
        < Z_LIMIT
    )


def test_chains_agree_on_free_signs():
    frame = TESTS.assign(x2=-TESTS.x2)
    posterior = gibbs(Model(ABILITIES.statements, std_lv=True), frame, chains=8, seed=1)
    signs = np.sign(posterior.summary()["median"])
    assert posterior.converged
    assert list(signs[["visual -> x1", "visual -> x2", "textual -> x4", "visual <-> textual"]]) == [1, -1, 1, 1]


def test_latents_tied_by_a_label_change_sign_together():
    from dmgpy.mixed.target.signs import mirrors

    graph = VISUAL + "G -> x4\nG -> x5\nG -> x6\nH -> x7\nH -> x8\nH -> x9\nvisual <-> G\nG <-> H\n"
    problem = build_problem(Model(graph + "visual -> x2 = l\nG -> x5 = l", "H -> x8 1 1", std_lv=True), TESTS)
    (mirror,) = mirrors(problem.target())
    flipped = {list(problem.columns)[k] for k in mirror.flipped}
    loadings = {f"{'visual' if k < 4 else 'G'} -> x{k}" for k in range(1, 7)}
    assert flipped == loadings | {"G <-> H", "_INT -> visual", "_INT -> G"}


@pytest.mark.parametrize(("chains", "words"), [(8, "chains disagree"), (1, "chains missed one")])
def test_several_modes_are_reported_with_their_parameters(chains, words):
    model, frame = load("examples/democracy")
    posterior = gibbs(Model(model.statements, "df 1"), frame, 1000, chains=chains, seed=1)
    assert not posterior.converged
    assert said(posterior, words, "<->", "several modes")


def test_a_lone_chain_starts_at_the_greatest_mode():
    """Under dmgBayes's defaults the variance of dem60 is near 1.7; at the minor modes it is near 1.1 or 3.8."""
    model, frame = load("examples/democracy")
    model = Model(model.statements, "df 1\nind60 -> x1 1 1 true\ndem60 -> y1 1 1 true\ndem65 -> y5 1 1 true")
    means = [gibbs(model, frame, 300, seed=seed).draws["dem60 <-> dem60"].mean() for seed in range(8)]
    assert means == pytest.approx([1.69] * 8, abs=0.2)


def test_binary_items_raise_no_false_alarm_of_modes():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 5)) > 0, columns=list("abcde")) * 1
    posterior = gibbs("".join(f"G -> {name}\n" for name in items) + "ordinal a:e", items, 250, chains=4, seed=1)
    assert not said(posterior, "missed one")


def test_a_reversed_marker_is_named():
    assert said(gibbs(VISUAL, TESTS.assign(x1=-TESTS.x1), 500, seed=1), "marker of visual, x1, opposes")
    assert not example_posterior("abilities").warnings
    assert not example_posterior("democracy").warnings


def test_a_marker_of_noise_is_named():
    noise = np.random.default_rng(0).normal(size=301)
    assert said(gibbs("F -> z\nF -> x4\nF -> x5\nF -> x6", TESTS.assign(z=noise), 500, seed=1), "z barely measures F")


def test_both_signs_are_sampled_when_the_marker_fixes_neither():
    """A marker that is uncorrelated with every other column leaves two modes of equal mass."""
    others = np.column_stack([np.ones(301), TESTS[["x4", "x5", "x6"]]])
    noise = np.random.default_rng(0).normal(size=301)
    frame = TESTS.assign(z=noise - others @ np.linalg.lstsq(others, noise)[0])
    posterior = gibbs("F -> z\nF -> x4\nF -> x5\nF -> x6", frame, 2000, seed=1)
    assert worst(z_of_means(np.sign(chains_of(posterior, ["F -> x4"])), 0)) < Z_LIMIT


def test_unjoined_factors_get_the_line_to_add():
    posterior = gibbs(ABILITIES.statements[:9], TESTS, 500, seed=1)
    assert said(posterior, "`correlated visual textual speed`")


def test_fewer_rows_than_variables():
    frame = twins.noise([f"y{k}" for k in range(12)], 8)
    posterior = gibbs("\n".join(f"F -> {name}" for name in frame), frame, 300, seed=1)
    assert np.isfinite(posterior.values).all()


def test_arviz_gets_the_free_parameters_by_chain():
    assert example_posterior("abilities").to_arviz().posterior["visual -> x2"].shape[0] == 4


def test_arrays_give_the_model_of_the_text_with_their_own_numbering():
    frame = twins.noise("XYZ", 20)
    arrays = Model.from_arrays(
        ["X", "H", "Y", "Z"],
        directed=[[3, 2], [3, 1], [4, 2]],
        bidirected=[[4, 1]],
        islatent=[0, 1, 0, 0],
        prior_V=[[2, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0], [0.5, 0, 0, 1]],
        df=3,
        prior_mean=[0, 0, 0.5, 1, 2, 0, 0],
        prior_var=[1, 1, 0.1, 1, 3, 1, 1],
        fixed=[0, 1, 0, 1, 0, 0, 0],
    )
    priors = "df 3\nX <-> X 2\nX <-> Z 0.5\n_INT -> H 0 1 true\nX -> Y 0.5 0.1\nH -> Y 1 1 true\n_INT -> Y 2 3"
    one, two = gibbs(arrays, frame, seed=1), gibbs(Model("H -> Y\nX -> Y\nH -> Z\nX <-> Z", priors), frame, seed=2)
    names = [*free_names(two), "_INT -> Y"]
    assert worst(z_between(chains_of(one, names), chains_of(two, names))) < Z_LIMIT
    assert (one.problem.columns["H -> Y"], two.problem.columns["H -> Y"]) == ("2.D.3", "4.D.2")
