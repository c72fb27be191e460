"""A density summed over two blocks equals that of one, in which each group has columns that the other's rows lack."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmgpy import marginal_likelihood
from dmgpy.mixed.fitting import fit_problem
from dmgpy.mixed.model.prior.choose import choose_prior
from dmgpy.mixed.observation.gaussian.rows import IncompleteRows, Rows
from dmgpy.mixed.observation.ordinal.rows import OrdinalRows
from dmgpy.mixed.posterior import sample_posterior
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.sampling.chains import RunLength
from tests.harness import Z_LIMIT, worst, z_between
from tests.mixed import twins

SIZES = 60, 35


def one_and_two(kinds):
    first, second = twins.noise("abcd", SIZES[0], 1), twins.noise("abc", SIZES[1], 2).add_suffix("2")
    lines = ["F -> a", "F -> b = k", "F -> c", "d -> F", "F2 -> a2", "F2 -> b2 = k", "F2 -> c2", "a2 <-> c2 = 0.1"]
    for kind, frame in zip(kinds, (first, second), strict=True):
        if kind is not Rows:
            frame.iloc[:8, 0] = np.nan
        if kind is OrdinalRows:
            frame.iloc[:, 2] = frame.iloc[:, 2].rank() * 3 // (len(frame) + 1)
            lines.append(f"ordinal {frame.columns[2]}")
    frame = pd.concat([first, second], ignore_index=True)
    one = build_problem(lines, frame)
    parameters = [replace(p, block="two") if p.target.endswith("2") else p for p in one.specification.parameters]
    specification, observations, (whole,) = replace(one.specification, parameters=parameters), [], one.observations
    for kind, block, rows in zip(kinds, specification.blocks, np.split(np.arange(len(frame)), SIZES[:1]), strict=True):
        levels = {name: levels for name, levels in whole.coding.levels.items() if name in block.observed}
        coding = replace(whole.coding, columns=block.observed, levels=levels)
        observations.append(kind(block, coding, frame[block.observed].to_numpy()[rows], rows, frame[[]]))
    return one, Problem(
        specification, observations, choose_prior(specification, [b.moments for b in observations], {}, {})
    )


@pytest.mark.parametrize(
    "kinds", [(Rows, Rows), (Rows, IncompleteRows), (IncompleteRows, OrdinalRows), (OrdinalRows,) * 2]
)
def test_the_posteriors_agree(kinds):
    one, two = (sample_posterior(p, RunLength(2500, chains=4), seed) for seed, p in enumerate(one_and_two(kinds)))
    varies = one.run.diagnostics.varies
    assert worst(z_between(one.run.draws[:, :, varies], two.run.draws[:, :, varies])) < Z_LIMIT
    if OrdinalRows not in kinds:
        gap = marginal_likelihood(one) - marginal_likelihood(two)
        assert abs(gap.value) < Z_LIMIT * gap.standard_error < 0.3


@pytest.mark.parametrize("kinds", [(Rows, Rows), (IncompleteRows, Rows)])
def test_maximum_likelihood_agrees(kinds):
    one, two = map(fit_problem, one_and_two(kinds))
    assert (two.loglik, two.chisq, two.df) == pytest.approx((one.loglik, one.chisq, one.df), abs=1e-5)
    np.testing.assert_allclose(two.estimate, one.estimate, rtol=1e-4, atol=1e-5)
