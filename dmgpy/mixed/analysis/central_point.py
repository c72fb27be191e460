"""The one point at which a posterior's fit is judged."""

import numpy as np

from dmgpy.mixed.problem import Problem
from dmgpy.sampling.estimates import thinned


def central_point(problem: Problem, draws: np.ndarray) -> np.ndarray:
    """The posterior mean or, where that lies between modes, the draw whose implied moments are most typical.

    Its free intercepts are moved to give the posterior mean of the variables' means, which theirs does not where a
    cause lies far from 0.
    """
    points = np.vstack([draws.mean(axis=0), thinned(draws, 100)])
    distances = np.zeros(len(points))
    for block in problem.specification.blocks:
        equations, p = block.equations, len(block.observed)
        typical = equations.summed_covariance(points[1:])[0][:p, :p] / len(points[1:])
        sd, mean = np.sqrt(typical.diagonal()), equations.mean(thinned(draws, 1000))[:, :p].mean(axis=0)

        free = [block.table[k].value is None and not block.table[k].label for k in equations.intercepts.columns]
        slopes = equations.total_effects(points[:1])[0][:p, equations.intercepts.targets[free]] / sd[:, None]
        size, miss = np.linalg.norm(slopes, axis=0).clip(1e-300), (mean - equations.mean(points[:1])[0, :p]) / sd
        points[0, equations.intercepts.columns[free]] += np.linalg.lstsq(slopes / size, miss)[0] / size

        misses = (
            (equations.covariance(part)[:, :p, :p] - typical) / sd / sd[:, None] for part in equations.batches(points)
        )
        distances += np.concatenate([np.einsum("dij,dij->d", part, part) for part in misses])
        distances += (((equations.mean(points)[:, :p] - mean) / sd) ** 2).sum(axis=1)
    return points[0 if distances[0] <= np.median(distances[1:]) else distances.argmin()]
