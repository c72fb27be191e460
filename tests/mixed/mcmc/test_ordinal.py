"""The ordinal kernel, in vector lanes, against the same moves made one value at a time."""

import math

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dmgpy import Model, gibbs
from dmgpy.mixed.kernels import slices
from dmgpy.mixed.kernels.ordinal import update_ordinal
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.kernels.slices import HIGH, LOW, MEAN, N_LANE_ROWS, TILE, VALUE, slice_step
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.problem import build_problem
from tests.mixed import twins

ITEMS = "abcdefghij"


@numba.njit
def step_lanes(lanes, variance, rng):
    slice_step(lanes, variance, rng)


@numba.njit
def update(ordinal, values, precisions, prior, rng):
    update_ordinal(ordinal, values, precisions, prior, rng)


def slow_step(value, mean, variance, low, high, counter):
    bits = counter * 0x9E3779B97F4A7C15 % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    height, jitter = divmod(bits ^ bits >> 31, 2**20)
    radius = math.sqrt((value - mean) ** 2 - 2 * variance * math.log((height + 0.5) / 2**44))
    low, high = max(low, mean - radius), min(high, mean + radius)
    value = low + high - value + slices.JITTER * ((jitter + 0.5) / 2**20 - 0.5) * (high - low)
    return 2 * low - value if value < low else 2 * high - value if value > high else value


@pytest.mark.parametrize("bounds", [(-math.inf, math.inf), (-0.5, math.inf), (-math.inf, -30.0), (1.0, 1.001), (-2, 1)])
def test_a_slice_step_keeps_a_truncated_normal_and_overshoots_but_in_a_far_tail(bounds):
    truth, rng, lanes = stats.truncnorm(*bounds, loc=3, scale=2), np.random.default_rng(0), padded(N_LANE_ROWS, TILE)
    lanes[MEAN], lanes[LOW], lanes[HIGH] = 3, 3 + 2 * bounds[0], 3 + 2 * bounds[1]
    before, after = truth.rvs((500, TILE), random_state=rng), []
    for lanes[VALUE] in before:
        step_lanes(lanes, 4.0, rng)
        after.append(lanes[VALUE].copy())
    assert stats.kstest(np.ravel(after), truth.cdf).pvalue > 1e-4
    assert stats.spearmanr(before.ravel(), np.ravel(after)).statistic < (0.1 if bounds[1] == -30 else -0.1)


def table_of(lines, rng):
    """Two groups of several tiles, with missing values, a continuous column and a random precision."""
    frame = twins.noise(ITEMS, 290)
    for name, n_levels in zip(ITEMS[1:], (2, 3, 3, 2, 5, 12, 2, 4, 2), strict=True):
        frame[name] = (frame[name].rank() % n_levels).mask(rng.random(len(frame)) < 0.1)
    frame["school"] = np.arange(len(frame)) < 139
    text = "".join(f"F -> {name}\n" for name in ITEMS) + f"ordinal {' '.join(ITEMS[1:])}\ngroup school\n" + lines
    sampler = sampler_for(build_problem(text, frame))
    table = sampler.state_at(np.zeros(sampler.target.size)).table
    roots = rng.standard_normal((2, 11, 11))
    table.precisions[:, :, :11] = roots @ roots.mT / 11 + np.eye(11)
    return table, sampler.target.terms.thresholds


def levels_of(table):
    ordinal = table.ordinal
    for k, (column, (first, end)) in enumerate(zip(ordinal.column, ordinal.rows, strict=True)):
        cuts = ordinal.cuts.column[ordinal.cuts.start[k] : ordinal.cuts.start[k + 1]]
        yield column, slice(first, end), ordinal.level[k, : end - first], cuts


def test_the_tiles_move_each_value_given_the_rest_of_its_row():
    table, prior = table_of("", np.random.default_rng(0))
    table.ordinal.has_shape[:] = False
    expected, rng, variables = table.values.copy(), np.random.default_rng(1), list(levels_of(table))
    for block, precision in enumerate(table.precisions):
        for first in range(0, len(variables[9 * block][2]), TILE):
            for column, rows, levels, cuts in variables[9 * block : 9 * block + 9]:
                key, variance, edges = (
                    int(rng.random() * 2**53),
                    1 / precision[column, column],
                    [-np.inf, *table.ordinal.thresholds[cuts], np.inf],
                )
                for r, (row, level) in enumerate(
                    zip(expected[rows][first : first + TILE], levels[first:], strict=False)
                ):
                    low, high = edges[level : level + 2] if level >= 0 else (-np.inf, np.inf)
                    mean = row[column] - variance * precision[column] @ row
                    row[column] = slow_step(row[column], mean, variance, low, high, key + r)
    update(table.ordinal, table.values, table.precisions, prior, np.random.default_rng(1))
    np.testing.assert_allclose(table.values, expected, atol=1e-9)


@pytest.mark.parametrize("lines", ["", "equal loadings thresholds"])
def test_values_stay_in_their_levels_as_the_thresholds_move(lines):
    rng = np.random.default_rng(0)
    table, prior = table_of(lines, rng)
    known, thresholds = table.values[:, :2].copy(), table.ordinal.thresholds.copy()
    for _ in range(20):
        update(table.ordinal, table.values, table.precisions, prior, rng)
    for column, rows, levels, cuts in levels_of(table):
        assert (np.searchsorted(table.ordinal.thresholds[cuts], table.values[rows, column]) == levels)[
            levels >= 0
        ].all()
    assert (table.values[:, :2] == known).all()
    assert np.count_nonzero(table.ordinal.thresholds != thresholds) == len(thresholds) * 22 // 26


def test_the_sums_give_the_likelihood_of_carrying_the_values_along():
    rng = np.random.default_rng(0)
    table, prior = table_of("".join(f"{name} | t1 = s\n" for name in ITEMS[1:]) + "g | t5 = v\ni | t3 = v", rng)
    ordinal = table.ordinal
    assert len(ordinal.moments) == 1
    ordinal.is_free[:] = False
    update(ordinal, table.values, table.precisions, prior, rng)
    after, d = table.values.copy(), 0.01 * rng.standard_normal(len(ordinal.thresholds))
    for column, rows, levels, cuts in levels_of(table):
        after[rows, column] += (levels >= 0) * np.interp(after[rows, column], ordinal.thresholds[cuts], d[cuts])
    precisions = np.repeat(table.precisions[:, :, :11], [139, 151], axis=0)
    old, new = (np.einsum("ri,rij,rj", rows[:, :11], precisions, rows[:, :11]) for rows in (table.values, after))
    assert (old - new) / 2 == pytest.approx(-ordinal.pull @ d - d @ ordinal.curvature @ d / 2)


def test_rare_items_are_overrelaxed():
    """With a turn that ignores the completion, the slowest has about 0.04 effective draws a step."""
    rng = np.random.default_rng(0)
    underlying = 0.7 * (rng.standard_normal((600, 1)) + rng.standard_normal((600, 6)))
    frame = pd.DataFrame(underlying > np.linspace(0.5, 1.4, 6), columns=list("abcdef")).astype(int)
    posterior = gibbs(Model("F =~ a + b + c + d + e + f", ordinal="all"), frame, 6000, seed=1)
    assert posterior.summary()["ess_bulk"].min() > 0.08 * 6000
