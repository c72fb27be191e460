"""Geweke's test: alternating fresh data with steps of the chain must leave the prior as it is.

Each replicate starts at its own draw from the prior, so that the replicates are independent however the chain mixes.
"""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import rankdata

from dmgpy import Model
from dmgpy.mixed.kernels import hamiltonian
from dmgpy.mixed.kernels.imputation import reduce_table
from dmgpy.mixed.mcmc.reparameterize import to_reparameterized
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.mcmc.sign_flip import sign_flips
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.patterns import pattern_order
from dmgpy.mixed.problem import build_problem
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.metric import PartitionedMetric
from dmgpy.mixed.target.readout import Readout
from dmgpy.mixed.target.scatter import Scatter
from tests.harness import Z_LIMIT, worst
from tests.mixed import twins

ROWS, REPLICATES, ROUNDS, STEPS = 6, 1200, 3, 4
BASE = "F -> a\nF -> b\nF -> c\nG -> d\nG -> e\nF -> G\na <-> b\nb <-> d\nd <-> e\ne <-> a\n"
MARKERS = "F -> a 1 1 true\nG -> d 1 1 true\n"
LOOP = "cyclic\nG -> F\ne -> c\nc -> e\n"
TIES = "F -> b = l\nG -> e = l\nb <-> b = v\nc <-> c = v\n_INT -> a = m\n_INT -> d = m\nG <-> G = 0.5\n"
SHARED = "a | t1 = s\na | t2 = u\nb | t1 = s\nb | t2 = u\n"
CASES = {
    "default prior": {},
    "stated prior": {"priors": "df 1 per-district\na <-> a 4\n" + MARKERS},
    "reversal": {},
    "missing": {"gaps": True},
    "ordinal": {"graph": "ordinal b d\nb -> c\n"},
    "cyclic": {"graph": LOOP},
    "constrained": {"graph": TIES},
    "everything": {"graph": LOOP + TIES + "ordinal e\n", "gaps": True},
    "distributions": {
        "graph": "prior residuals gamma(4, 4)[sd]\nprior F <-> F gamma(3, 2)\nprior b <-> b lognormal(0, 0.5)[var]\n"
        "prior correlations lkj(2)\nprior a <-> b beta(4, 2)\nprior d <-> e normal(-0.2, 0.4)\n"
    },
    "tied thresholds": {"graph": "ordinal a b d\nb -> c\n" + SHARED + "d | t1 = s\nd | t2 = u\nb <-> b = v\n"},
    "some tied thresholds": {"graph": "ordinal a b d\n" + SHARED + "d | t2 = s\n", "gaps": True},
    "fixed thresholds": {"graph": "ordinal a b d\na | t1 = s\nb | t1 = s\nb | t2 = 0.5\nd | t1 = -1\nd | t2 = 1\n"},
    "ranks": {"graph": "ranks b d\nordinal e\nb -> c\n", "gaps": True},
    # From here on, nothing is stated.
    "a factor with causes": {"model": "F -> a\nF -> b\nF -> c\nd -> F\ne -> F\nd -> a\nindependent d e"},
    "tied loadings": {"model": "F -> a\nF -> b = l\nG -> c\nG -> d = l\nG -> e\nF <-> G\nordinal e"},
    "a copula": {"model": "F -> a\nF -> b\nF -> c\nF -> d\nranks b d\nvariables e"},
    "a factor of factors": {"model": "F -> a\nF -> b\nG -> c\nG -> d\nH -> F\nH -> G\nH -> e"},
    "linear constraints": {
        "model": "F -> a = j\nF -> b = k\nF -> c = l\nj + k + l == 3\nd -> a = m\nd -> e = n\nm == 2*n + 0.5\n"
        "_INT -> a = u\n_INT -> b = v\nu + v == 0"
    },
    "feedback": {"model": "cyclic\na -> c\nb -> d\nc -> d\nd -> c\nc <-> d\nvariables e\nindependent a b"},
    "a tail on a clique": {"model": "correlated a b c\nc <-> d\nc <-> e"},
    "missing factors": {"model": "a -> b\na -> c\nb -> c\na:b -> c\nd:d -> e\nd -> e\na <-> d", "gaps": True},
    "growth": {
        "model": "".join(f"I -> {y} = 1\nS -> {y} = {t}\n_INT -> {y} = 0\n" for t, y in enumerate("abcd", 1))
        + "_INT -> I\n_INT -> S\nI <-> S\ne -> I\ne -> S"
    },
    "partial invariance": {
        "model": "F -> a\nF -> b\nF -> c\nd -> F\ngroup g\nequal loadings intercepts\nfree F -> a, _INT -> c",
        "groups": 2,
    },
    "equal thresholds": {
        "model": "F -> a\nF -> b\nF -> c\ngroup g\nequal loadings thresholds\nfree _INT -> a\nordinal a b",
        "groups": 2,
    },
    "thresholds that differ": {
        "model": "F -> a\nF -> b\nF -> c\ngroup g\nequal loadings thresholds\nfree a | t1, a | t2, b | t2\nordinal a b",
        "groups": 2,
    },
    "wiggle": {
        "model": "F -> a\nF -> b\nF -> c\nd -> F\ngroup g\nequal loadings intercepts regressions\nwiggle 0.7\n"
        "prior intercepts normal(0, 2)",
        "groups": 3,
    },
}


@pytest.fixture(autouse=True)
def always_impute(monkeypatch):
    monkeypatch.setattr("dmgpy.mixed.observation.gaussian.pattern_moments.LEAST_SHARE", 1.0)


def set_up(graph="", priors="", gaps=False, model=None, groups=1):
    frame = twins.noise("abcde", ROWS * groups)
    if groups > 1:
        frame["g"] = np.repeat(range(groups), ROWS)
    if gaps:
        frame = frame.mask(np.eye(ROWS, 5, dtype=bool) | np.eye(ROWS, 5, -3, dtype=bool))
    for name in set(frame) & set((model or graph).partition("ordinal")[2].partition("\n")[0].split()):
        frame[name] = frame[name].rank() % 3
    if "ranks" in (model or graph):  # a floor, and two tied pairs
        frame["b"], frame["d"] = frame["b"].rank().clip(lower=3), frame["d"].rank() // 2
    if model:
        return build_problem(model, frame)
    if not priors:  # Narrow enough for a few steps to cross the posterior. The variances keep their default.
        edges = [line.partition(" =")[0] for line in (BASE + graph).splitlines() if " -> " in line]
        loose = {edge for edge in edges if edge not in MARKERS} | {"_INT -> c"}
        priors = MARKERS + "".join(f"{edge} 0.3 0.3\n" for edge in sorted(loose))
    model = Model(BASE + graph, priors, scales=dict.fromkeys(frame, 1.0), centres=dict.fromkeys(frame, 0.0))
    return build_problem(model, frame)


def moments_of(tables):
    """Each table's moments, and the triangular root of its scatter."""
    means, sds = tables.mean(axis=1), tables.std(axis=1, ddof=1)
    centred = tables - means[:, None]
    z = centred / sds[:, None]
    moments = [Moments(ROWS, *figures) for figures in zip(means, sds, z.mT @ z / (ROWS - 1), strict=True)]
    return zip(moments, np.linalg.qr(centred, mode="r").mT, strict=True)


def reorder(ranks, values):
    """Observe the order of new values. Which rows are missing, and which ranks are tied, stays as it is."""
    for k, column in enumerate(ranks.column):
        positions = ranks.positions.column[ranks.positions.start[k] : ranks.positions.start[k + 1]]
        seen = np.flatnonzero(positions < ranks.levels.column[ranks.levels.start[k + 1] - 1])
        positions[seen] = rankdata(values[ranks.first_row[k] + seen, column]) - 1


class Teleporter:
    """Puts a chain at any draw, with new rows behind it."""

    def __init__(self, problem, target):
        self.target, self.explicit = target, Target(problem.prior, problem.moments, collapse=False)
        self.readout, self.at = Readout(self.explicit), [self.explicit.leaders[first] for first in target.leaders]

    def destinations(self, values, rows):
        """The arguments of `place` for each draw, from its rows of all blocks side by side.

        Those are in the order of the chain's table, with an ordinal variable's underlying values.
        """
        target, records = self.target, self.readout.records(values)
        points = np.zeros((len(values), target.size))
        points[:, list(target.leaders.values())] = self.explicit.points(records)[:, self.at]
        offsets = target.prior.origins.offsets(target.prior.basis.from_written(values))
        n_variables = len(target.specification.variables)
        shifts = np.zeros((len(values), 1, n_variables))  # a variable's values move with its thresholds
        shifts[:, 0, target.specification.equations.thresholds.targets] = offsets[:, n_variables:]
        observed = np.concatenate(target.layout.observed)
        rows = (rows - shifts[:, :, : len(observed)] - target.centre[observed]) / target.scale[observed]
        blocks = np.split(rows, len(target.layout.observed), axis=2)
        return zip(points, records, zip(*blocks, strict=True), zip(*map(moments_of, blocks), strict=True), strict=True)

    def place_moments(self, work, summaries):
        layout, panel = self.target.layout, work.scatter.z
        for (moments, root), observed in zip(summaries, layout.observed, strict=True):
            work.average.z[observed, 0] = moments.mean
            if layout.latent:
                panel[observed, : len(root)] = root
        if not layout.latent:  # then each district has a root to itself
            panel[:] = (
                Scatter(layout, [moments for moments, _ in summaries], np.ones(len(self.target.scale))).new_panel().z
            )
        work.indicators.squares[:] = np.square(panel[work.indicators.rows]).sum(axis=1)

    def place(self, state, point, record, blocks, summaries):
        target, table, done = self.target, state.table, 0
        if table is None:
            self.place_moments(state.work, summaries)
        else:
            for block, observed in zip(blocks, target.layout.observed, strict=True):
                table.values[done : done + len(block), 1 : 1 + len(observed)], done = block, done + len(block)
            ordinal, between = table.ordinal, Counter()
            ordinal.thresholds[:] = record[target.layout.n_slots :]
            for k, column in enumerate(ordinal.column):
                cuts = ordinal.cuts.column[ordinal.cuts.start[k] : ordinal.cuts.start[k + 1]]
                if not len(cuts):
                    continue
                levels = np.searchsorted(ordinal.thresholds[cuts], table.values[slice(*ordinal.rows[k]), column])
                ordinal.level[k, : len(levels)] = np.where(ordinal.level[k, : len(levels)] < 0, -1, levels)
                for level, pair in enumerate(pairwise(cuts), 1):
                    between[frozenset(pair)] += np.count_nonzero(ordinal.level[k, : len(levels)] == level)
            owners = np.repeat(np.arange(len(ordinal.thresholds)), np.diff(ordinal.neighbours.start))
            ordinal.between[:] = [
                between[frozenset(pair)] for pair in zip(owners, ordinal.neighbours.column, strict=True)
            ]
            reorder(table.ranks, table.values)
            reduce_table(table, state.work, point)
        state.flow.state[hamiltonian.POINT, : target.size] = to_reparameterized(target, point)
        state.flow.numbers[hamiltonian.LOG_DENSITY] = np.nan


def misfit(problem, values, rows):
    """How far two seen cells, and a column's mean, are from what `values` expects."""
    mean, covariance = twins.moments(problem.specification, values)
    first, third = ((rows[:, :, j] - mean[:, [j]]) / np.sqrt(covariance[:, j, [j]]) for j in (0, 2))
    return np.column_stack([np.nanmean(first, axis=1), np.nanmean(third**2, axis=1)])


def simulate(specification, values, rng):
    if not specification.products:
        return twins.simulate(specification, values, ROWS, rng)
    return specification.blocks[0].simulate(values.repeat(ROWS, axis=0), rng).reshape(len(values), ROWS, -1)


def geweke(case, plant=lambda sampler, state: None):
    """Standard errors between the prior's draws and where the chains took them, and how far they went."""
    problem, rng = set_up(**CASES[case]), np.random.default_rng(1)
    sampler, specification = sampler_for(problem), problem.specification
    state = sampler.state_at(np.zeros(sampler.target.size))
    state.install(PartitionedMetric.isotropic(sampler.target.parts, np.zeros(sampler.target.size), 0.6))
    state.flow.numbers[hamiltonian.STEP_SIZE] = 0.12
    if case == "reversal":
        state.sign_flips = sign_flips(sampler.target, state.work, np.zeros((1, sampler.target.size)))
        assert len(state.sign_flips) == 2
    plant(sampler, state)
    unseen = np.isnan(problem.observations[0].values)
    drawn_apart = {name for name, levels in specification.ordinal.items() if levels}
    drawn_apart.update(specification.products, *specification.products.values())
    unseen = unseen[pattern_order(unseen & [name not in drawn_apart for name in specification.blocks[0].observed])]
    teleporter = Teleporter(problem, sampler.target)
    steps = STEPS * (3 if "model" in CASES[case] or "thresholds" in case else 1)
    if specification.products:  # their wide prior makes the posterior narrow beside it
        steps *= 3
    first = values = twins.prior_draws(problem, REPLICATES, rng)
    for _ in range(ROUNDS):
        rows, truth, values = simulate(specification, values, rng), values, np.empty_like(values)
        for k, destination in enumerate(teleporter.destinations(truth, rows)):
            teleporter.place(state, *destination)
            values[k] = sampler.advance(state, rng, 1, steps)[0]
    rows[:, *np.nonzero(unseen)] = np.nan
    before, after = np.hstack([first, misfit(problem, truth, rows)]), np.hstack([values, misfit(problem, values, rows)])
    both = np.vstack([before, after])
    thresholds = (members for members in specification.corresponding() if members[0].kind == "threshold")
    ends = [(specification.position[members[0]], specification.position[members[-1]]) for members in thresholds]
    both = np.column_stack([both, *(both[:, i] - both[:, j] for i, j in ends)])
    ranks = rankdata(both[:, np.ptp(both, axis=0) > 0], axis=0).reshape(2, REPLICATES, -1) / len(both) - 0.5
    change = np.hstack([ranks[1] - ranks[0], ranks[1] ** 2 - ranks[0] ** 2])
    return change.mean(axis=0) / change.std(axis=0) * np.sqrt(REPLICATES), (ranks[1] - ranks[0]).std(axis=0)


@pytest.mark.parametrize("case", CASES)
def test_the_sweep_keeps_the_joint_distribution(case):
    z, moved = geweke(case)
    assert worst(z) < Z_LIMIT
    assert moved.min() > 0.02
    # Independent draws would move by 0.41. Groups have many intercepts, which the rows hold tightly beside their prior.
    assert np.median(moved) > (0.1 if "groups" in CASES[case] else 0.2)


def drop_part_of_the_jacobian(sampler, state):
    sampler.target.terms.errors.pivot_power[sampler.target.layout.row["b"]] -= 1


def double_an_intercepts_variance(sampler, state):
    sampler.target.terms.means.variance[sampler.target.layout.row["c"]] *= 2


def miscount_the_thresholds(sampler, state):
    sampler.target.terms.thresholds.power[:] -= 1


def miscount_a_shared_scales_values(sampler, state):
    sampler.target.terms.thresholds.power[0] -= 1


def forget_the_directions_jacobian(sampler, state):
    sampler.target.terms.scaled.power[0] += 1


def double_the_wiggle(sampler, state):
    sums = sampler.target.terms.scaled.sums
    sums.weight[np.isin(sums.total, sums.total[sums.weight == -1])] /= 2


def forget_the_groups_likeness(sampler, state):
    prior = sampler.target.terms.thresholds
    prior.weights[:], prior.precision[:], prior.diagonal[:] = 0.0, 0.04, 0.04


def miscount_the_ranked_values(sampler, state):
    sampler.target.terms.thresholds.power[[0, 1]] -= 1


def keep_the_auxiliary_equations(sampler, state):
    state.table.products.equations[:] = 0.0


def forget_the_loop(sampler, state):
    sampler.target.terms.looped[:] = -1


@pytest.mark.parametrize(
    ("case", "bug"),
    [
        ("default prior", drop_part_of_the_jacobian),
        ("missing", double_an_intercepts_variance),
        ("ordinal", miscount_the_thresholds),
        ("tied thresholds", miscount_a_shared_scales_values),
        ("ranks", miscount_the_ranked_values),
        ("wiggle", double_the_wiggle),
        ("thresholds that differ", forget_the_groups_likeness),
        ("missing factors", keep_the_auxiliary_equations),
        ("cyclic", forget_the_loop),
        ("a factor with causes", forget_the_directions_jacobian),
    ],
)
def test_a_planted_bug_is_caught(case, bug):
    assert worst(geweke(case, bug)[0]) > Z_LIMIT
