"""The draws of what underlies a ranked column, under given means."""

import numpy as np
import pytest
from scipy.stats import rankdata

from dmgpy.mixed.kernels.truncated import truncated_normal
from dmgpy.mixed.observation.completion.completed_rows import CompletedRows
from dmgpy.mixed.observation.completion.rank_order import RankedColumn, start_ranks
from dmgpy.mixed.observation.ranks.margins import tie_efficiency
from dmgpy.sampling.diagnostics import Diagnostics
from tests.harness import Z_LIMIT, worst, z_between

SLOPE, SD = 0.8, 0.6
PRECISION = np.linalg.inv([[1, SLOPE], [SLOPE, 1]])


def observed(z):
    """The ranks, with a floor of a quarter and some tied triples."""
    ranks = rankdata(z).clip(len(z) // 4)
    return np.where(ranks > 0.7 * len(z), ranks // 3 * 3 + 3, ranks)


def table_of(x, z):
    rows = CompletedRows(np.column_stack([x, observed(z)]), [1])
    rows.values[:, 1] = z
    return rows


def slice_step(x, end, log_density, precision, rng):
    window, depth = 6 / np.sqrt(precision), rng.standard_exponential()
    left = x - window * rng.random()
    left, right = max(left, 0), min(left + window, end)
    while log_density(y := left + (right - left) * rng.random()) < log_density(x) - depth:
        left, right = (y, right) if y < x else (left, y)
    return y


def twin(z, means, levels, segments, rng, jacobian=1):
    """The sweep on sorted values, each of which is moved as soon as a knot is."""
    z, starts = z.copy(), [0, *levels]
    for first, end in zip(starts, levels, strict=False):
        low, high = z[:first].max(initial=-np.inf), z[end:].min(initial=np.inf)
        for i in range(first, end):
            z[i] = means[i] + SD * truncated_normal((low - means[i]) / SD, (high - means[i]) / SD, rng)

    def loglik(values):
        return -np.sum((values - means) ** 2) / (2 * SD**2)

    def move_knot(low, knot, high):
        width, below, above = high - low, np.sum((low < z) & (z < knot)), np.sum((knot < z) & (z < high))
        hat = np.interp(z, [low, knot, high], [0, 1, 0])

        def log_density(x):
            return loglik(z + (low + x - knot) * hat) + jacobian * (below * np.log(x) + above * np.log(width - x))

        precision = hat @ hat / SD**2 + (below + above + 2) ** 3 / ((below + 1) * (above + 1) * width**2)
        return z + (low + slice_step(knot - low, width, log_density, precision, rng) - knot) * hat

    knots = [z.argmin(), *(z[:end].argmax() for end in segments)]
    while len(knots) > 2:
        for k in range(1, len(knots) - 1, 2):
            z = move_knot(*z[knots[k - 1 : k + 2]])
        knots = [*knots[:-1:2], knots[-1]]
    shape = (z - z.mean()) / np.ptp(z)

    def log_density_of_range(width):
        return loglik(means.mean() + width * shape) + jacobian * (len(z) - 2) * np.log(width)

    width = slice_step(np.ptp(z), np.inf, log_density_of_range, shape @ shape / SD**2, rng)
    return means.mean() + width * shape + rng.standard_normal() * SD / np.sqrt(len(z))


def sorted_twin(x, z, rng, jacobian=1):
    ranks = start_ranks([RankedColumn(0, 0, 0, observed(z))], np.zeros((len(z), 1)))
    order = np.argsort(ranks.positions.column)
    new = twin(z[order], SLOPE * x[order], ranks.levels.column, ranks.segments.column, rng, jacobian)
    return new[ranks.positions.column]


@pytest.mark.parametrize("n", [2, 3, 9, 40, 333])
def test_the_kernel_equals_its_twin(n):
    x, noise = np.random.default_rng(n).normal(size=(2, n))
    rows = table_of(x, z := SLOPE * x + SD * noise)
    rows.redraw(np.zeros(2), PRECISION, np.random.default_rng(1))
    assert rows.values[:, 1] == pytest.approx(sorted_twin(x, z, np.random.default_rng(1)), abs=1e-9)
    assert (observed(rows.values[:, 1]) == observed(z)).all()


def joint_z(step, n, replicates):
    """Gaussian values, moved given their order, must be Gaussian still."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=n)
    before, fresh = SLOPE * x + SD * rng.normal(size=(2, replicates, n))
    after = np.array([step(x, z, rng) for z in before])

    def features(z):
        errors, rising = z - SLOPE * x, np.sort(z, axis=1)
        gaps = np.diff(rising[:, [0, 1, n // 4, n // 2, n // 2 + 3, n - 4, n - 1]])
        return np.column_stack([errors.mean(axis=1), errors.std(axis=1), errors @ x, gaps])[None]

    return z_between(features(after), features(fresh))


def three_sweeps(x, z, rng):
    rows = table_of(x, z)
    for _ in range(3):
        rows.redraw(np.zeros(2), PRECISION, rng)
    return rows.values[:, 1]


def test_the_kernel_keeps_the_joint_distribution():
    assert worst(joint_z(three_sweeps, 150, 600)) < Z_LIMIT


def test_a_wrong_jacobian_is_caught():
    assert worst(joint_z(lambda x, z, rng: sorted_twin(x, z, rng, jacobian=0.5), 30, 100)) > Z_LIMIT


def test_chains_from_far_apart_agree_at_every_scale():
    """Draws between neighbours alone would take a million sweeps."""
    rng = np.random.default_rng(3)
    x, noise = rng.normal(size=(2, 2000))
    z = SLOPE * x + SD * noise
    order, chains = np.argsort(z), []
    for start in (z, np.exp(z), 3 * z**3 - 5, np.round(z) + 1e-3 * z):
        rows, draws = table_of(x, start), []
        for _ in range(400):
            rows.redraw(np.zeros(2), PRECISION, rng)
            values = rows.values[order, 1]
            draws.append(
                [values[-1], values @ x[order], *(values[700 + k] - values[700] for k in (1, 6, 40, 250, 650))]
            )
        chains.append(draws[100:])
    diagnostics = Diagnostics(np.array(chains))
    assert diagnostics.rhat.max() < 1.05 and diagnostics.ess_bulk.min() > 100


def test_the_efficiency_of_ties():
    assert tie_efficiency(np.array([0, 1, np.nan, 1, 0])) == pytest.approx(2 / np.pi)
    assert 0.999 < tie_efficiency(np.arange(1000.0)) < 1
