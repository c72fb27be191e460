"""Ordinal columns at two levels: against the joint distribution, and against quadrature over a random intercept."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, ndtr
from scipy.stats import rankdata

import dmgpy
from dmgpy import InputError
from dmgpy.mixed.kernels import hamiltonian
from dmgpy.mixed.kernels.imputation import reduce_table
from dmgpy.mixed.mcmc.reparameterize import to_reparameterized
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.observation.levels.augmentation import ClusterAugmentation
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.metric import PartitionedMetric
from dmgpy.mixed.target.readout import Readout
from dmgpy.sampling.diagnostics import Diagnostics
from tests.harness import Z_LIMIT, worst, z_of_means
from tests.mixed import twins
from tests.mixed.levels.cases import DATA, INCOMPLETE, LAVAAN, model

CLUSTER = np.repeat(range(5), [1, 3, 2, 3, 2])
MIXED = "level: 1\nf =~ a + l*b + c\nf ~ x\nlevel: 2\ng =~ a + l*b + c\nz ~ g\ng ~ w\nordinal a b z"
PROBIT = "level: 1\nu ~ x\nlevel: 2\nu ~~ u\nordinal u"


@pytest.fixture(scope="module")
def problem():
    """Three ordinal columns, one of them between. Each level has a missing value of each kind."""
    frame = twins.noise("abcx", len(CLUSTER)).assign(cluster=CLUSTER)
    frame = frame.assign(a=frame.a.rank() % 3, b=frame.b.rank() % 2).mask(
        np.eye(*frame.shape, -1, dtype=bool) & (frame.columns < "cl")
    )
    between = pd.DataFrame({"w": [0.3, np.nan, 2.0, -1.0, 1.1], "z": [0, 1, 2, np.nan, 1]}).iloc[CLUSTER]
    return build_problem(model(MIXED), frame.assign(**between.reset_index(drop=True)))


def new_table(problem, target, values, record, rng):
    """A chain's table for new data under a draw, with the true values in all its unknown cells."""
    specification, (inner, outer) = problem.specification, problem.moments[0].clusters.shared
    within, between = np.hsplit(twins.simulate(specification, values, len(CLUSTER), rng), [4])
    truths, codes = [within, between[:5]], []
    within[:, inner] += between[CLUSTER][:, outer]
    offsets = problem.prior.origins.offsets(values[None])[0, len(specification.variables) :]
    shifts = dict(zip(specification.equations.thresholds.targets, offsets, strict=True))
    for level, truth in zip(problem.observations, truths, strict=True):
        codes.append(np.where(np.isnan(level.rows_to_augment), np.nan, truth))
        for j, (bounds,) in level.block.cuts(values[None]).items():
            codes[-1][:, j] = np.where(np.isnan(codes[-1][:, j]), np.nan, np.searchsorted(bounds[1:], truth[:, j]))
            truth[:, j] -= shifts[specification.graph.index[level.block.observed[j]]]
    augmentation = ClusterAugmentation(target, codes)
    table, (of_within, of_between) = augmentation.new_table(), target.layout.observed
    within[:, inner] -= target.centre[of_between[outer]]
    truths[1][:, outer] = target.centre[of_between[outer]]
    for rows, truth, order, at in zip(
        np.split(table.values, [len(CLUSTER)]), truths, augmentation.orders, (of_within, of_between), strict=True
    ):
        rows[:, 1 : 1 + len(at)] = (truth[order] - target.centre[at]) / target.scale[at]
    table.ordinal.thresholds[:] = record[target.layout.n_slots :]
    return table


def spreads(problem, values, table):
    """The variances of the first underlying variable's cluster means and of the rest, over the implied ones."""
    column, cluster = table.values[: len(CLUSTER), 1], table.clusters.cluster
    means, variances = (
        np.bincount(cluster, column) / np.bincount(cluster),
        twins.moments(problem.specification, values)[1].diagonal(),
    )
    within, between = (
        variances[problem.specification.graph.index[name]] for name in problem.specification.decomposed[0]
    )
    return [means.var() / (between + within / 2), (column - means[cluster]).var() / within]


def geweke(problem, plant=lambda state: None, replicates=500):
    """Standard errors between the prior's draws and where new data and steps of the chain took them."""
    rng, sampler, explicit = (
        np.random.default_rng(1),
        sampler_for(problem),
        Target(problem.prior, problem.moments, collapse=False),
    )
    target, state = sampler.target, sampler.state_at(np.zeros(sampler.target.size))
    state.install(PartitionedMetric.isotropic(target.parts, np.zeros(target.size), 0.6))
    state.flow.numbers[hamiltonian.STEP_SIZE] = 0.12
    draws, before, after = twins.prior_draws(problem, replicates, rng), [], []
    records, points = Readout(explicit).records(draws), np.zeros((replicates, target.size))
    points[:, list(target.leaders.values())] = explicit.points(records)[
        :, [explicit.leaders[p] for p in target.leaders]
    ]
    for values, record, point in zip(draws, records, points, strict=True):
        state.table = new_table(problem, target, values, record, rng)
        before.append([*values, *spreads(problem, values, state.table)])
        plant(state)
        reduce_table(state.table, state.work, point)
        state.flow.state[hamiltonian.POINT, : target.size] = to_reparameterized(target, point)
        state.flow.numbers[hamiltonian.LOG_DENSITY] = np.nan
        (moved,) = sampler.advance(state, rng, 1, 30)
        after.append([*moved, *spreads(problem, moved, state.table)])
    both = np.vstack([before, after])
    ranks = rankdata(both[:, np.ptp(both, axis=0) > 1e-9], axis=0).reshape(2, replicates, -1) / len(both) - 0.5
    change = np.hstack([ranks[1] - ranks[0], ranks[1] ** 2 - ranks[0] ** 2])
    return change.mean(axis=0) / change.std(axis=0) * np.sqrt(replicates), (ranks[1] - ranks[0]).std(axis=0)


def test_the_chain_keeps_the_joint_distribution(problem):
    z, moved = geweke(problem)
    assert worst(z) < Z_LIMIT
    assert np.median(moved) > 0.1


def test_underlying_values_that_ignore_their_cluster_effects_are_caught(problem):
    def ignore_the_effects(state):
        state.table.unit.z[:, state.table.clusters.first_effect :][:, :3] = 0.0

    assert worst(geweke(problem, ignore_the_effects, 200)[0]) > Z_LIMIT


def test_the_gradient_is_that_of_the_density(problem):
    sampler = sampler_for(problem)
    state, size = sampler.state_at(np.zeros(sampler.target.size)), sampler.target.size
    point = state.flow.state[hamiltonian.POINT, :size] + 0.3 * np.random.default_rng(0).standard_normal(size)
    up, down = (sampler.target.evaluate(state.work, point + step * np.eye(size))[0] for step in (1e-5, -1e-5))
    assert sampler.target.evaluate(state.work, point[None])[1][0] == pytest.approx((up - down) / 2e-5, abs=1e-5)


@pytest.fixture(scope="module")
def probit():
    frame = INCOMPLETE.assign(u=np.digitize(INCOMPLETE.y1, [1.2, 2.5]), x=DATA.x).mask(
        lambda f: np.outer(f.y1.isna(), f.columns == "u")
    )
    frame = frame.query("cluster % 2 == 0")
    return frame.dropna(subset="u"), dmgpy.gibbs(model(PROBIT), frame, 2000, chains=2, seed=1)


def by_quadrature(frame, slope, variance, *cuts):
    """By draw, cluster and node: the log of a random intercept's weight times its rows' probability, and its value."""
    nodes = np.linspace(-4.5, 4.5, 41)
    effects, infinite = np.sqrt(variance)[:, None] * nodes, np.full_like(slope, np.inf)
    bounds, levels = np.column_stack([-infinite, *cuts, infinite]), frame.u.to_numpy(int)
    means = np.outer(slope, frame.x)[:, :, None] + effects[:, None]
    logs = np.log((ndtr(bounds[:, levels + 1, None] - means) - ndtr(bounds[:, levels, None] - means)).clip(1e-300))
    return pd.get_dummies(frame.cluster).to_numpy(float).T @ logs - nodes**2 / 2, effects[:, None]


NAMES = ["x -> u @ within", "u <-> u @ between", "u | t1 @ within", "u | t2 @ within"]


def test_the_posterior_of_an_ordered_probit_is_that_of_quadrature(probit):
    """Importance sampling from a wide normal, in the slope, the intercepts' log variance and the thresholds."""
    frame, posterior = probit
    prior, x, rng = posterior.problem.prior, posterior.problem.moments[0], np.random.default_rng(0)
    draws = posterior.draws[NAMES].to_numpy(copy=True)
    draws[:, 1] = np.log(draws[:, 1])
    z = rng.standard_normal((1200, 4))
    slope, log_variance, *cuts = proposed = (draws.mean(axis=0) + 1.3 * z @ np.linalg.cholesky(np.cov(draws.T)).T).T
    logs = (
        logsumexp(by_quadrature(frame, slope, np.exp(log_variance), *cuts)[0], axis=2).sum(axis=1)
        + (z**2).sum(axis=1) / 2
    )
    logs += log_variance - 2 * np.log1p(np.exp(log_variance) / prior.units.scales["u @ between"] ** 2)
    logs -= (slope * x.sd[1]) ** 2 / 4 + sum(
        (cut - slope * x.mean[1]) ** 2 for cut in cuts
    ) / 2 / prior.thresholds.variance
    weights = np.exp(logs - logsumexp(logs))
    for power in (1, 2):
        ours, theirs = ((sample - draws.mean(axis=0)) ** power for sample in (draws, proposed.T))
        errors = np.sqrt(weights**2 @ (theirs - weights @ theirs) ** 2)
        assert worst(z_of_means(ours.reshape(2, -1, 4), weights @ theirs, errors)) < Z_LIMIT
    assert weights @ weights < 1 / 300


def test_the_random_intercepts_and_the_missing_levels_are_those_of_quadrature(probit):
    frame, posterior = probit
    fixed = dmgpy.Posterior(
        posterior.problem, replace(posterior.run, diagnostics=Diagnostics(posterior.values[None, [0] * 400]))
    )
    slope, variance, *cuts = fixed.draws[NAMES].to_numpy()[:1].T
    (logs,), (effects,) = by_quadrature(frame, slope, variance, *cuts)
    weights = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    new = frame.head(1).assign(u=np.nan)
    found = dmgpy.predict(fixed, pd.concat([frame, new]), plausible=2)
    ours = found.clusters.loc[[str(name) for name in np.unique(frame.cluster)]]
    mean, square = ((weights * effects**power).sum(axis=1) for power in (1, 2))
    assert worst((ours["u"] - mean) / ours["u_mcse"]) < Z_LIMIT + 1  # a t, as the error is from few batches
    ratios = ours["u_sd"].to_numpy() / np.sqrt(square - mean**2)
    assert abs(ratios.mean() - 1) < Z_LIMIT * ratios.std() / np.sqrt(len(ratios)) < 0.05
    below = (
        ndtr(np.array(cuts) - slope * new.x.item() - effects)
        @ weights[np.searchsorted(np.unique(frame.cluster), new.cluster.item())]
    )
    shares, row = np.diff([0, *below, 1]), found.table.iloc[-1]
    assert shares[int(row["u"])] == pytest.approx(shares.max(), abs=2 * Z_LIMIT * row["u_mcse"])
    assert row["u_probability"] == pytest.approx(shares[int(row["u"])], abs=Z_LIMIT * row["u_mcse"])
    assert (found.table["u_pv2"].astype(int)[:-1] == frame.u).all()


def test_what_needs_the_likelihood_says_so(probit):
    frame, posterior = probit
    assessment = dmgpy.assess(posterior)
    assert "no closed form" in assessment.undefined["ppp"] and list(assessment.r_squared.index) == ["u @ within"]
    for refused in (dmgpy.marginal_likelihood, dmgpy.cross_validate, lambda run: run.predictive_loglik(frame)):
        with pytest.raises(InputError, match="no closed form"):
            refused(posterior)


def test_the_units_of_an_underlying_variable_are_those_of_both_its_parts():
    frame = DATA.assign(**{name: DATA[name] > 2 for name in ("y1", "y2", "y3")})
    text = LAVAAN["factors"]["model"] + "\nordinal y1 y2 y3"
    found = dmgpy.check(model(text), frame)
    assert found.df == LAVAAN["factors"]["df"] and not found.unidentified
    loose = dmgpy.check(model(text + "\nlevel: 1\ny2 ~~ NA*y2"), frame).unidentified
    assert {"fw -> y2 @ within", "fb -> y2 @ between", "y2 <-> y2 @ between", "y2 | t1 @ within"} <= set(loose)
