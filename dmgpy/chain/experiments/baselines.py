"""A design's efficiency against baselines (none, one at a time, random), and the ceiling that no design passes."""

import math

import numpy as np
import pandas as pd

from dmgpy.chain.experiments.limited import LimitedCandidates
from dmgpy.chain.experiments.plan import Plan
from dmgpy.chain.experiments.problem import from_maximised, to_maximise
from dmgpy.chain.experiments.search import Box, Candidates, ceiling
from dmgpy.chain.laplace import Criterion
from dmgpy.sampling.diagnostics import batch_error

RANDOM_DESIGNS = 20


def compare_with_baselines(
    plan: Plan,
    criterion: Criterion,
    region: Box | Candidates,
    points: np.ndarray,
    rows: np.ndarray,
    criteria: pd.DataFrame,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The table of `Design.comparison`. `points` are the box's two corners, or the candidates."""
    objective, runs, k = plan.problem.objective(criterion), len(rows), len(plan.responses)

    def evaluate(x: np.ndarray) -> float:
        new = plan.rows(x[np.arange(runs) % len(x)])
        return objective(new.T @ new)[0]

    none, achieved, limit = (to_maximise(criterion, value) for value in criteria[criterion])
    values, shape = {"no experiment": [none]}, (runs, points.shape[1])
    singles = _one_at_a_time(*points) if isinstance(region, Box) else _single_treatments(points)
    if singles and not isinstance(region, LimitedCandidates):
        values["one at a time"] = [max(map(evaluate, singles))]
    if isinstance(region, Box):
        values["random"] = [evaluate(rng.uniform(points[0], points[1], shape)) for _ in range(RANDOM_DESIGNS)]
        values["random corners"] = [evaluate(np.where(rng.random(shape) < 0.5, *points)) for _ in range(RANDOM_DESIGNS)]
    else:
        values["random"] = [evaluate(points[region.draw(runs, rng)]) for _ in range(RANDOM_DESIGNS)]
    values |= {"design": [achieved], "ceiling": [max(achieved, min(limit, ceiling(region, objective, rows)))]}

    table, sign = {}, 1 if criterion in ("D", "E") else -1
    per = k * (k + 1) / 2 if criterion == "D" else 1  # the D-factor is per distinct entry of Omega
    for name, objectives in values.items():
        mean, error = float(np.mean(objectives)), float(batch_error(np.array(objectives)))
        value, ratio = from_maximised(criterion, mean), math.exp(sign * (achieved - mean) / per)
        mcse = error if criterion == "D" else error * value
        table[name] = {"value": value, "mcse": mcse, "lead": sign * (ratio - 1) + 0.0, "lead_mcse": ratio * error / per}
    return pd.DataFrame.from_dict(table, orient="index")


def _one_at_a_time(low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """Lists of runs in a box that move one predictor from the point nearest 0: to its farther bound, or to both."""
    base = np.clip(0, low, high)
    up, down = np.diag(high - base), np.diag(low - base)
    farther = np.where(up >= -down, up, down)
    lists = farther, np.vstack([farther, up + down - farther])
    return [base + moves[moves.any(axis=1)] for moves in lists]


def _single_treatments(x: np.ndarray) -> list[np.ndarray]:
    """The same among candidates: all that move one predictor, and the farthest for each. Empty if there are none."""
    moves = x - np.clip(0, x.min(axis=0), x.max(axis=0))
    single = np.count_nonzero(moves, axis=1) == 1
    if not single.any():
        return []
    x, sizes = x[single], np.abs(moves[single])
    return [x, x[sizes.argmax(axis=0)[sizes.any(axis=0)]]]
