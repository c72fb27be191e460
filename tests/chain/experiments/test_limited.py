import numpy as np
import pytest

from dmgpy.chain.experiments.limited import LimitedCandidates
from dmgpy.chain.experiments.search import SWAPS_TRIED


@pytest.mark.parametrize("n_units", [None, 30])
@pytest.mark.parametrize("budget", [50, np.inf])
def test_the_swaps_tried_are_the_best_of_all_that_are_allowed(n_units, budget):
    rng, count = np.random.default_rng(0), 2017
    costs, units = rng.uniform(1, 4, count), n_units and rng.integers(n_units, size=count)
    region = LimitedCandidates(np.empty((count, 1)), costs, 50, units)
    scores, chosen = costs + rng.normal(size=count), region.draw(20, rng)
    gains = scores - scores[chosen, None]
    gains[costs[chosen].sum() + costs - costs[chosen, None] > budget] = 0
    for run in range(len(chosen)) if n_units else []:
        gains[run, np.isin(units, units[np.delete(chosen, run)])] = 0
    found = [gains[swap] for swap in region._swaps(scores, chosen, budget)]
    assert found == sorted(gains.ravel(), reverse=True)[:SWAPS_TRIED]
