"""Geweke's test: alternating fresh data with steps of the chain must leave the prior as it is.

Each replicate starts at its own draw from the prior, so that the replicates are independent however the chain mixes.
"""

import numpy as np
import pytest
from scipy.stats import rankdata

from dmgpy import Model
from dmgpy.mixed.kernels import hamiltonian
from dmgpy.mixed.kernels.imputation import reduce_table
from dmgpy.mixed.mcmc.reparameterize import straighten
from dmgpy.mixed.mcmc.sampler import MixedSampler
from dmgpy.mixed.mcmc.sign_flip import reversals
from dmgpy.mixed.observation.patterns import pattern_order
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.metric import BlockMetric
from tests.harness import Z_LIMIT, worst
from tests.mixed import twins

ROWS, REPLICATES, ROUNDS, STEPS = 6, 1200, 3, 4
BASE = "F -> a\nF -> b\nF -> c\nG -> d\nG -> e\nF -> G\na <-> b\nb <-> d\nd <-> e\ne <-> a\n"
MARKERS = "F -> a 1 1 true\nG -> d 1 1 true\n"
LOOP = "cyclic\nG -> F\ne -> c\nc -> e\n"
TIES = "F -> b = l\nG -> e = l\nb <-> b = v\nc <-> c = v\n_INT -> a = m\n_INT -> d = m\nG <-> G = 0.5\n"
CASES = {
    "default prior": {},
    "stated prior": {"priors": "df 1 per-district\na <-> a 4\n" + MARKERS},
    "reversal": {},
    "missing": {"gaps": True},
    "ordinal": {"graph": "ordinal b d\nb -> c\n"},
    "cyclic": {"graph": LOOP},
    "constrained": {"graph": TIES},
    "everything": {"graph": LOOP + TIES + "ordinal e\n", "gaps": True},
}


def set_up(graph="", priors="", gaps=False):
    frame = twins.noise("abcde", ROWS)
    if gaps:
        frame = frame.mask(np.eye(ROWS, 5, dtype=bool) | np.eye(ROWS, 5, -3, dtype=bool))
    for name in set(frame) & set(graph.partition("ordinal")[2].partition("\n")[0].split()):
        frame[name] = frame[name].rank() % 3
    if not priors:  # Narrow enough for a few steps to cross the posterior. The variances keep their default.
        edges = [line.partition(" =")[0] for line in (BASE + graph).splitlines() if " -> " in line]
        loose = {edge for edge in edges if edge not in MARKERS} | {"_INT -> c"}
        priors = MARKERS + "".join(f"{edge} 0.3 0.3\n" for edge in sorted(loose))
    model = Model(BASE + graph, priors, scales=dict.fromkeys(frame, 1.0), centres=dict.fromkeys(frame, 0.0))
    return build_problem(model, frame)


def point_of(target, values):
    layout, specification = target.layout, target.specification
    order = [specification.graph.index[name] for name in layout.order]
    chol = np.linalg.cholesky(twins.matrices(specification, values)[2][np.ix_(order, order)])
    point = np.zeros(target.size)
    for k, (first, *_) in enumerate(target.ties, len(specification.ordinal)):
        value = values[specification.parameters.index(first)] / target.unit[first]
        if first.kind == "covariance":
            j, i = sorted((layout.row[first.source], layout.row[first.target]))
            value = np.arcsinh(chol[i, j] / chol[i, i])
        elif first.kind == "intercept":
            value -= target.prior.gaussians[first].mean
        point[k] = np.log(value) if first.kind == "variance" else value
    return point


def give_data(problem, target, state, values, rows):
    """Put new rows behind a chain that stands at `values`."""
    point = point_of(target, values)
    if state.table is None:
        state.work.average.z[target.layout.observed, 0] = rows.mean(axis=0)
        state.work.scatter.z[target.layout.observed, : rows.shape[1]] = np.linalg.qr(rows - rows.mean(axis=0), "r").T
    else:
        ordinal = state.table.ordinal
        state.table.values[:, 1 : 1 + rows.shape[1]] = rows
        for k, (column, cuts) in enumerate(problem.specification.blocks[0].cuts(values[None]).items()):
            ordinal.thresholds[ordinal.first[k] : ordinal.first[k + 1]] = cuts[0, 1:-1]
            ordinal.level[k] = np.where(ordinal.level[k] < 0, -1, np.searchsorted(cuts[0], rows[:, column]) - 1)
        reduce_table(state.table, state.work, point)
    state.flow.state[hamiltonian.POINT, : target.size] = straighten(target, point)
    state.flow.numbers[hamiltonian.LOG_DENSITY] = np.nan


def misfit(problem, values, rows):
    """How far two seen cells, and a column's mean, are from what `values` expects."""
    mean, covariance = twins.moments(problem.specification, values)
    z = (rows[:, [0, 2]] - mean[[0, 2]]) / np.sqrt(covariance.diagonal()[[0, 2]])
    return [np.nanmean(z[:, 0]), np.nanmean(z[:, 1] ** 2)]


def geweke(case, plant=lambda sampler, state: None):
    """Standard errors between the prior's draws and where the chains took them, and how far they went."""
    problem, rng = set_up(**CASES[case]), np.random.default_rng(1)
    sampler, specification = MixedSampler(problem), problem.specification
    state = sampler.state_at(np.zeros(sampler.target.size))
    state.install(BlockMetric.isotropic(sampler.target.blocks, np.zeros(sampler.target.size), 0.6))
    state.flow.numbers[hamiltonian.STEP_SIZE] = 0.12
    if case == "reversal":
        state.reversals = reversals(sampler.target, state.work, np.zeros((1, sampler.target.size)))
        assert len(state.reversals) == 2
    plant(sampler, state)
    missing = np.isnan(problem.observations[0].values)
    unseen = missing[pattern_order(missing)]
    before, after = [], []
    for first in twins.prior_draws(problem, REPLICATES, rng):
        values = first
        for _ in range(ROUNDS):
            rows, truth = twins.simulate(specification, values, ROWS, rng), values
            give_data(problem, sampler.target, state, values, rows)
            (values,) = sampler.advance(state, rng, 1, STEPS)
        rows[unseen] = np.nan
        before.append([*first, *misfit(problem, truth, rows)])
        after.append([*values, *misfit(problem, values, rows)])
    both = np.array([*before, *after])
    ranks = rankdata(both[:, np.ptp(both, axis=0) > 0], axis=0).reshape(2, REPLICATES, -1) / len(both) - 0.5
    change = np.hstack([ranks[1] - ranks[0], ranks[1] ** 2 - ranks[0] ** 2])
    return change.mean(axis=0) / change.std(axis=0) * np.sqrt(REPLICATES), (ranks[1] - ranks[0]).std(axis=0)


@pytest.mark.parametrize("case", CASES)
def test_the_sweep_keeps_the_joint_distribution(case):
    z, moved = geweke(case)
    assert worst(z) < Z_LIMIT
    assert moved.min() > 0.02
    assert np.median(moved) > 0.2  # 0.41 for independent draws


def drop_part_of_the_jacobian(sampler, state):
    sampler.target.terms.errors.pivot_power[sampler.target.layout.row["b"]] -= 1


def double_an_intercepts_variance(sampler, state):
    sampler.target.terms.means.variance[sampler.target.layout.row["c"]] *= 2


def miscount_the_thresholds(sampler, state):
    state.work.cuts[:, 0] -= 1


def forget_the_loop(sampler, state):
    sampler.target.terms.looped[:] = -1


@pytest.mark.parametrize(
    ("case", "bug"),
    [
        ("default prior", drop_part_of_the_jacobian),
        ("missing", double_an_intercepts_variance),
        ("ordinal", miscount_the_thresholds),
        ("cyclic", forget_the_loop),
    ],
)
def test_a_planted_bug_is_caught(case, bug):
    assert worst(geweke(case, bug)[0]) > Z_LIMIT
