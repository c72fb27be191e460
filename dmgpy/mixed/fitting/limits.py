"""The sets of parameters that a fit can take one at a time, and the limits on their sizes."""

from dmgpy.errors import InputError
from dmgpy.mixed.model.identification import MOST_PARAMETERS
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.partition import independent_parts

MOST_IN_ALL = 8000


def check_size(problem: Problem, splits: bool) -> None:
    """A block's time grows as the cube of its size, and the memory as the square of all of them together."""
    ties = problem.specification.free_ties()
    blocks = independent_parts(problem.specification, problem.moments, ties) if splits else [ties]
    remedy = "Use `dmgpy gibbs` or, for a bi-directed graph, `dmgpy covariance fit`"
    if (count := max(map(len, blocks))) > MOST_PARAMETERS:
        cause = f"{count:,} free parameters must be estimated together, and `fit` takes {MOST_PARAMETERS:,} at most"
        raise InputError(cause, remedy)
    if len(ties) > MOST_IN_ALL:
        raise InputError(
            f"the model has {len(ties):,} free parameters, and `fit` takes {MOST_IN_ALL:,} at most", remedy
        )
