"""Two-level models: against lavaan, a dense twin of the likelihood and the joint distribution; and what they refuse."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import rankdata

import dmgpy
from dmgpy import InputError, Model
from dmgpy.mixed.kernels import hamiltonian
from dmgpy.mixed.mcmc.reparameterize import to_reparameterized
from dmgpy.mixed.mcmc.sampler import MixedSampler
from dmgpy.mixed.observation.density import observed_density
from dmgpy.mixed.observation.levels.moments import cluster_moments
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.clusters import new_levels
from dmgpy.mixed.target.metric import PartitionedMetric
from dmgpy.mixed.target.readout import Readout
from tests.harness import Z_LIMIT, worst
from tests.mixed import twins
from tests.mixed.levels.cases import DATA, FACTORS, INCOMPLETE, LAVAAN, REGRESSION, dense_loglik, model

NONE_REGULAR = DATA.assign(y1=DATA.y1.mask(~DATA.cluster.duplicated())).query("cluster > 4")


@pytest.fixture(scope="module")
def posterior():
    return dmgpy.gibbs(model(FACTORS), DATA, seed=1, ess=400)


@pytest.mark.parametrize("case", LAVAAN)
def test_the_fit_is_lavaans(case):
    theirs = LAVAAN[case]
    ours = dmgpy.fit(model(theirs["model"]), INCOMPLETE if case == "missing" else DATA)
    assert ours.converged and (ours.df, ours.n_parameters) == (theirs["df"], theirs["npar"])
    assert [ours.loglik, ours.aic, ours.bic] == pytest.approx([theirs[k] for k in ("logl", "aic", "bic")], abs=1e-3)
    assert ours.chisq == pytest.approx(theirs["chisq"], abs=0.01)
    if ours.df:
        assert [ours.rmsea, ours.cfi, ours.tli] == pytest.approx([theirs[k] for k in ("rmsea", "cfi", "tli")], abs=1e-3)
    srmrs = {key: theirs[key] for key in ("srmr", "srmr_within", "srmr_between")}
    assert {key: ours.to_dict()[key] for key in srmrs} == pytest.approx(srmrs, abs=3e-4)  # lavaan's EM stops early
    summary = ours.summary()
    for name, (estimate, se) in theirs["parameters"].items():
        source, arrow, target, _, level = name.split()
        row = summary.loc[name if name in summary.index else f"{target} {arrow} {source} @ {level}"]
        assert row["estimate"] == pytest.approx(estimate, abs=0.005 * se + 1e-6), name
        assert row["se"] == pytest.approx(se, rel=0.005, abs=1e-6), name


def test_each_levels_test_is_lavaans_of_the_partially_saturated_model(posterior):
    fit = dmgpy.fit(model(LAVAAN["two_factors"]["model"]), DATA)
    found = dmgpy.assess(fit).by_level
    for level in ("within", "between"):
        theirs = LAVAAN[f"{level}_alone"]
        assert tuple(found.loc[level, ["chisq", "df"]]) == pytest.approx((theirs["chisq"], theirs["df"]), abs=1e-3)
    assert found["srmr"].to_dict() == fit.srmr_by_level
    assessment, maximum = dmgpy.assess(posterior), dmgpy.assess(dmgpy.fit(model(FACTORS), DATA))
    assert assessment.by_level["chisq"].to_numpy() == pytest.approx(maximum.by_level["chisq"])
    assert assessment.indices.at["ppp", "mean"] > 0.1 and "Fit at each level" in assessment.to_text()


@pytest.mark.parametrize(
    ("level", "lines"), [("within", "fw =~ y1 + y2 + y3 + 0.2*y4"), ("between", "y1 ~~ 0*y1\ny2 ~~ 0*y2\ny3 ~~ 0*y3")]
)
def test_a_misfit_is_put_at_its_level(level, lines):
    text = LAVAAN["two_factors"]["model"]
    text = text.replace("fw =~ y1 + y2 + y3 + y4", lines) if level == "within" else f"{text}\n{lines}"
    found = dmgpy.assess(dmgpy.gibbs(model(text), DATA, 400, seed=1))
    assert list(found.by_level.query("pvalue < 0.05").index) == [level] and found.indices.at["ppp", "mean"] < 0.01


@pytest.mark.parametrize(
    ("case", "frame"),
    [("mediation", DATA), ("tied_intercepts", DATA), ("factors", INCOMPLETE), ("scored", NONE_REGULAR)],
)
def test_the_density_and_its_gradient_are_the_dense_twins(case, frame):
    frame = frame.query("cluster % 3 == 0")
    problem = build_problem(model(LAVAAN[case]["model"]), frame)
    density = observed_density(problem.prior, problem.observations, "likelihood")
    point = density.start() + 0.2 * np.random.default_rng(0).standard_normal(density.size)
    values = Readout(density.target)(density.records(point[None]))[0]
    target, ((value,), (gradient,)) = density.target, density.evaluate(point[None])
    for block, rows in zip(problem.moments, target.layout.observed, strict=True):
        value -= block.counts @ np.log(target.scale[rows] * np.sqrt(2 * np.pi)) + len(rows) / 2 * np.log(block.n)
    assert value == pytest.approx(dense_loglik(problem.specification, values, frame), abs=1e-7)
    up, down = (density.evaluate(point + step * np.eye(len(point)))[0] for step in (1e-5, -1e-5))
    assert gradient == pytest.approx((up - down) / 2e-5, abs=1e-4)


@pytest.mark.parametrize(("case", "frame"), [("factors", INCOMPLETE), ("tied", INCOMPLETE), ("no_residuals", DATA)])
def test_each_clusters_density_is_the_dense_twins(case, frame):
    found = dmgpy.fit(model(LAVAAN[case]["model"]), frame)
    clusters = found.problem.observations[0].cluster_densities()
    ((logs,), _, _), *_ = clusters.batches(found.values[:1])
    assert logs.sum() == pytest.approx(found.loglik, abs=1e-4)
    for name, log in zip(clusters.names[:12], logs, strict=False):
        rows = frame[frame.cluster == int(name)]
        assert log == pytest.approx(dense_loglik(found.problem.specification, found.values[0], rows), abs=1e-8)


def test_loo_by_cluster_is_the_density_of_a_cluster_under_a_run_without_it():
    run = dmgpy.gibbs(model(REGRESSION), DATA, seed=1)
    rest = dmgpy.gibbs(model(REGRESSION), DATA[DATA.cluster != DATA.cluster[0]], seed=1)
    logs = np.vstack(
        [part.log_density for part in run.problem.observations[0].cluster_densities().batches(rest.values)]
    )
    found = dmgpy.cross_validate(run)
    assert found.loo.rows[0] == pytest.approx(logsumexp(logs[:, 0]) - np.log(len(logs)), abs=0.05)
    assert len(found.loo.rows) == 60 and "over clusters" in found.to_text()


def geweke(plant=lambda levels: levels):
    """Standard errors between the prior's draws and where fresh data and steps of the chain took them."""
    rng, cluster, replicates = np.random.default_rng(1), np.repeat(range(5), [1, 2, 2, 3, 3]), 500
    frame = twins.noise("abcx", len(cluster)).assign(cluster=cluster, w=rng.standard_normal(5)[cluster])
    text = "level: 1\nf =~ a + l*b + c\nf ~ x\nlevel: 2\ng =~ a + l*b\ng ~ w\nc ~ a"
    problem = build_problem(model(text), frame.mask(np.eye(*frame.shape, dtype=bool) & (frame.columns < "cl")))
    specification, (within, between), target = problem.specification, problem.moments, problem.target()
    sampler, readout, shared = MixedSampler(target), Readout(target), within.clusters.shared
    state = sampler.state_at(np.zeros(target.size))
    state.install(PartitionedMetric.isotropic(target.parts, np.zeros(target.size), 0.6))
    state.flow.numbers[hamiltonian.STEP_SIZE] = 0.12
    before, after = twins.prior_draws(problem, replicates, rng), []
    for values in before:
        for _ in range(2):
            rows, effects = np.hsplit(twins.simulate(specification, values, len(cluster), rng), [4])
            rows[:, shared[0]] += effects[cluster][:, shared[1]]
            rows[range(3), range(3)] = np.nan
            moments = [replace(within, clusters=cluster_moments(rows, cluster, effects[:5], shared)), between]
            levels = plant(new_levels(moments, target.layout, target.centre, target.scale, []))
            state.work = state.work._replace(levels=levels)
            point = to_reparameterized(sampler.target, target.points(readout.records(values[None]))[0])
            state.flow.state[hamiltonian.POINT, : target.size] = point
            state.flow.numbers[hamiltonian.LOG_DENSITY] = np.nan
            (values,) = sampler.advance(state, rng, 1, 8)
        after.append(values)
    both = np.vstack([before, after])
    ranks = rankdata(both[:, np.ptp(both, axis=0) > 0], axis=0).reshape(2, replicates, -1) / len(both) - 0.5
    change = np.hstack([ranks[1] - ranks[0], ranks[1] ** 2 - ranks[0] ** 2])
    return change.mean(axis=0) / change.std(axis=0) * np.sqrt(replicates), (ranks[1] - ranks[0]).std(axis=0)


def test_the_chain_keeps_the_joint_distribution():
    z, moved = geweke()
    assert worst(z) < Z_LIMIT
    assert np.median(moved) > 0.1


def test_a_wrong_scatter_within_clusters_is_caught():
    def inflate(levels):
        levels.clusters.settled[:, levels.clusters.shared[0]] *= 1.5
        return levels

    assert worst(geweke(inflate)[0]) > Z_LIMIT


def test_the_marginal_likelihood_is_that_of_importance_sampling_with_the_dense_twin():
    frame = DATA.query("cluster % 6 == 0")
    posterior = dmgpy.gibbs(model("y1 <-> y1 @ within\ny1 <-> y1 @ between"), frame, seed=1)
    problem, found = posterior.problem, dmgpy.marginal_likelihood(posterior)
    names, draws = list(problem.columns), twins.prior_draws(problem, 400_000, np.random.default_rng(0))
    mean, between, within = (
        draws[:, [names.index(name)]] for name in ("_INT -> y1 @ between", "y1 <-> y1 @ between", "y1 <-> y1 @ within")
    )
    n, average, scatter = (
        frame.groupby("cluster").y1.agg(["size", "mean", lambda y: y.var(ddof=0) * len(y)]).to_numpy().T
    )
    logs = (n - 1) * np.log(within) + np.log(within + n * between) + n * np.log(2 * np.pi) + scatter / within
    logs = -(logs + n * (average - mean) ** 2 / (within + n * between)).sum(axis=1) / 2
    assert logs[0] == pytest.approx(dense_loglik(problem.specification, draws[0], frame))
    weights = np.exp(logs - logs.max())
    error = np.hypot(found.standard_error, weights.std() / weights.mean() / np.sqrt(len(logs)))
    assert abs(found.value - logsumexp(logs) + np.log(len(logs))) < Z_LIMIT * error < 0.15


def test_a_bayes_factor_is_given_the_covariates_at_each_level():
    texts = {"both": REGRESSION, "no w": "level: 1\ny1 ~ x\nlevel: 2\ny1 ~~ y1", "0*w": REGRESSION.replace("w", "0*w")}
    runs = {name: dmgpy.gibbs(model(text), DATA, seed=1, ess=400) for name, text in texts.items()}
    table = dmgpy.compare(runs).table
    assert table.loc["no w", "log_bayes_factor"] == pytest.approx(table.loc["0*w", "log_bayes_factor"], abs=0.1)
    assert table.loc["no w", "log_bayes_factor"] < -2
    assert table.loc["no w", "elpd_diff"] == pytest.approx(table.loc["0*w", "elpd_diff"], abs=0.5)
    assert table.loc["no w", "elpd_diff"] < -2
    with pytest.raises(InputError, match="only one has two levels"):
        dmgpy.compare([runs["both"], dmgpy.gibbs("y1 ~ x + w", DATA, 200, seed=1)])
    with pytest.raises(InputError, match="different rows"):
        other = dmgpy.gibbs(
            model(REGRESSION),
            DATA.assign(cluster=DATA.cluster.replace(2, 1), w=DATA.w.mask(DATA.cluster < 3, 0)),
            200,
            seed=1,
        )
        dmgpy.compare([runs["both"], other])


def test_the_origins_and_units_of_columns_change_no_standardised_estimate(posterior):
    moved = dmgpy.gibbs(model(FACTORS), DATA.assign(x=DATA.x + 1e4, y1=DATA.y1 * 100 - 5e4), seed=2, ess=400)
    ours, theirs = (run.summary().query("op != '~1' and sd > 0") for run in (posterior, moved))
    errors = np.hypot(ours["standardized_mcse"], theirs["standardized_mcse"])
    assert ((ours["standardized"] - theirs["standardized"]).abs() <= Z_LIMIT * errors + 1e-12).all()


def test_a_fixed_intercept_between_does_not_shrink_the_slope_of_a_remote_covariate():
    text, frame = "level: 1\ny1 + y2 ~ x\nlevel: 2\nf =~ y1 + 1*y2\ny1 ~ 0*1\nf ~ 1", DATA.assign(x=DATA.x + 200)
    ml, run = dmgpy.fit(model(text), frame).summary(), dmgpy.gibbs(model(text), frame, seed=1, ess=200).summary()
    slope = "x -> y1 @ within"
    assert run.loc[slope, "mean"] == pytest.approx(ml.loc[slope, "estimate"], abs=0.3 * ml.loc[slope, "se"])


def test_nested_fits_are_tested_by_their_likelihoods():
    fits = [dmgpy.fit(model(text), DATA) for text in (FACTORS, FACTORS.replace("y2", "a*y2"))]
    row = dmgpy.anova(fits).table.iloc[1]
    assert (row["chisq_difference"], row["df_difference"]) == pytest.approx(
        (fits[1].chisq - fits[0].chisq, 1), abs=1e-3
    )


def test_the_intraclass_correlation_of_balanced_clusters_is_that_of_the_analysis_of_variance():
    frame = DATA[DATA.groupby("cluster").y1.transform("size") == 7]
    clusters = frame.groupby("cluster").y1
    within = clusters.var().mean()
    between = clusters.mean().var(ddof=0) - within / 7
    found = dmgpy.fit(model("level: 1\ny1 ~~ y1\nlevel: 2\ny1 ~~ y1"), frame)
    assert found.to_dict()["icc"]["y1"]["estimate"] == pytest.approx(between / (between + within), abs=1e-6)


def test_a_posterior_shows_its_levels(posterior):
    icc, ml = posterior.icc, dmgpy.fit(model(FACTORS), DATA).icc
    assert posterior.converged and ((icc["mean"] - ml["estimate"]).abs() < 0.5 * icc["sd"]).all()
    assert posterior.to_dict()["n"] == len(DATA) and "in 60 clusters of 1 to 10" in posterior.to_text()
    effect = dmgpy.effects(posterior, "w", "y2").table.loc[("w @ between", "y2 @ between", "total"), "mean"]
    assert effect == pytest.approx(
        (posterior.draws["w -> fb @ between"] * posterior.draws["fb -> y2 @ between"]).mean()
    )


def test_a_variance_of_zero_between_is_on_the_boundary():
    means = DATA.groupby("cluster").y1.transform("mean")
    found = dmgpy.fit(model("level: 1\ny1 ~ x\nlevel: 2\ny1 ~~ y1"), DATA.assign(y1=DATA.y1 - 0.95 * means))
    assert found.converged and found.boundary == ["y1 <-> y1 @ between"]


def test_a_graph_says_what_lavaan_syntax_does():
    found = dmgpy.check(model(LAVAAN["tied"]["model"]), DATA)
    graph = "cluster cluster\nf -> y1\nf -> y2 = a\nf -> y3 = b\nf -> y4 @ within\nf -> z @ between"
    for text in (graph, found.to_graph()):
        assert dmgpy.fit(text, DATA).loglik == pytest.approx(LAVAAN["tied"]["logl"], abs=1e-3)
    assert found.df == dmgpy.check(LAVAAN["tied"]["model"]).df == LAVAAN["tied"]["df"]


def test_only_the_sum_of_a_columns_means_is_identified():
    found = dmgpy.check(model("level: 1\ny1 ~ 1\nlevel: 2\ny1 ~~ y1"), DATA)
    assert found.unidentified == ["_INT -> y1 @ within", "_INT -> y1 @ between"]


def test_a_prior_with_no_level_holds_where_its_edge_is():
    priors = dmgpy.check(Model(REGRESSION, "w -> y1 normal(1, 2)\ny1 <-> y1 @ between gamma(2, 3)[sd]")).priors
    assert "N(1, 4)" in priors["w -> y1 @ between"] and "gamma(2, 3)" in priors["y1 <-> y1 @ between"]
    assert "gamma(2, 3)" not in priors["y1 <-> y1 @ within"]


CENTRED = DATA.y1 - DATA.groupby("cluster").y1.transform("mean")


@pytest.mark.parametrize(
    ("text", "changes", "cause"),
    [
        (REGRESSION, {"cluster": DATA.cluster.mask(DATA.index == 3)}, "the row has no cluster"),
        (REGRESSION, {"cluster": 1}, "at least 5 clusters"),
        (REGRESSION, {"cluster": DATA.index % 4}, "at least 5 clusters, and the rows are in 4"),
        (REGRESSION, {"w": 1.0}, "constant"),
        (REGRESSION, {"cluster": DATA.index}, "every cluster has one row"),
        (REGRESSION, {"w": DATA.m}, "w is only at the level between, but it varies"),
        (REGRESSION, {"x": DATA.w}, "x is constant in each cluster"),
        (REGRESSION, {"y1": CENTRED}, "y1 has the same mean in every cluster"),
        (REGRESSION, {"y1": CENTRED.round(1)}, "y1 has the same mean in every cluster"),
        (REGRESSION, {"x": (DATA.x > 2).astype(float).mask(DATA.index == 3)}, "cannot impute a binary"),
        (REGRESSION + "\nordinal y1", {"y1": DATA.index % 3}, "ordinal columns at two levels has no closed form"),
        (
            REGRESSION + " + m\nlevel: 1\nm ~ x\nordinal m",
            {"m": DATA.index % 2},
            "outcome at one level, and an observed",
        ),
        (REGRESSION + "\ngroup g", {"g": DATA.index % 2}, "groups are not supported"),
        (REGRESSION + "\nlevel: 3\ny1 ~ z", {}, "no level called `3`"),
        (REGRESSION + " + z + w:z", {}, "the product w:z is not supported"),
        (REGRESSION + " + zz", {}, "zz is not a column"),
        ("y2 ~ x\n" + REGRESSION, {}, "before the first `level:`"),
        ("level: 1\ny1 ~ x", {}, "nothing at the level between"),
        ("level: 1\ny1 ~ x\nlevel: 2\nz ~ w", {}, "no column is at both levels"),
    ],
)
def test_bad_input_gets_its_cause(text, changes, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.fit(model(text), DATA.assign(**changes))


def test_levels_need_a_cluster_column():
    with pytest.raises(InputError, match="no column is named"):
        dmgpy.fit(REGRESSION, DATA)


REFUSED = {
    "an intervention": lambda run: dmgpy.predict(run, do="x=1"),
    "graph": lambda run: dmgpy.graph(FACTORS),
    "invariance": lambda run: dmgpy.invariance(model(FACTORS), DATA),
}


@pytest.mark.parametrize("what", REFUSED)
def test_what_would_take_the_rows_as_independent_is_refused(posterior, what):
    with pytest.raises(InputError, match="two-level model"):
        REFUSED[what](posterior)
