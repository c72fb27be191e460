"""The search for the sample size at which a quantity's interval excludes 0 often enough.

An estimate's z statistic grows as the root of n, the rows or the clusters, so power is about Phi(b sqrt(n) - z), with z
the interval's critical value. Each size that is simulated gives a b, and so the next size.
The rule has to be right only in the last step.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

from dmgpy.mixed.power.results import Reach, SampleSize

LEAST_ROWS, MOST_ROUNDS, MOST_GROWTH = 5, 12, 8.0
_NORMAL = NormalDist()


def find_size(
    goal: Reach, sizes: list[SampleSize], run: Callable[[int], SampleSize], level: float, repetitions: int, most: int
) -> Reach:
    """Add to `sizes`, up to `most` rows or clusters, until one has the goal's power within two Monte Carlo errors."""
    critical, error = _NORMAL.inv_cdf((1 + level) / 2), math.sqrt(goal.power * (1 - goal.power) / repetitions)
    wanted = _NORMAL.inv_cdf(goal.power) + critical
    for rounds in range(MOST_ROUNDS + 1):
        powers = {size.design.count: float(size.summary["power"][goal.parameter]) for size in sizes}
        statistics = {n: _statistic(power, repetitions) + critical for n, power in powers.items()}
        nearest = min(powers, key=lambda n: (abs(statistics[n] - wanted), -n if powers[n] < goal.power else n))
        growth = (wanted / max(statistics[nearest], wanted / math.sqrt(MOST_GROWTH))) ** 2
        proposal = math.ceil(nearest * growth)
        relative_error = 2 * error / _NORMAL.pdf(wanted - critical) / wanted
        if abs(powers[nearest] - goal.power) <= 2 * error:
            return replace(goal, n=proposal, n_mcse=proposal * relative_error)

        enough = min((n for n in powers if powers[n] > goal.power), default=most + 1)
        too_few = max((n for n in powers if n < enough), default=LEAST_ROWS - 1)
        if enough - too_few <= 1 and enough <= most:
            return replace(goal, n=enough, n_mcse=enough * relative_error)
        if too_few >= most or rounds == MOST_ROUNDS:
            break
        if enough > most:
            proposal = min(math.ceil(too_few * max(growth, 1.05)), most)
        elif not too_few < proposal < enough:
            proposal = math.ceil(math.sqrt(too_few * (enough - 1)) + 1e-9)
        sizes.append(run(proposal))
    return goal


def _statistic(power: float, repetitions: int) -> float:
    """Phi^-1 of the share, kept off 0 and 1."""
    return _NORMAL.inv_cdf((power * repetitions + 0.5) / (repetitions + 1))
