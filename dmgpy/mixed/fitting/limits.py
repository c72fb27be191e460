"""The sets of parameters that a fit can take one at a time, and the limits on their sizes."""

from collections import Counter

from dmgpy.errors import InputError
from dmgpy.mixed.fitting.result import Method
from dmgpy.mixed.model.identification.rank import MOST_PARAMETERS
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.partition import BORDER, independent_parts, owning_blocks

MOST_IN_ALL = 8000


def check_size(problem: Problem, method: Method) -> None:
    """A set's time grows as the cube of its size, and the memory as the square of all of them together.

    Under the expected information, each block's parameters are a set, with those that blocks share.
    """
    ties = problem.specification.free_ties()
    parts = [ties] if method == "variational" else independent_parts(problem.specification, problem.moments, ties)
    count = max(map(len, parts))
    if method == "ml" and problem.information == "expected":
        owners = Counter(owning_blocks(problem.specification, ties).tolist())
        count = min(count, owners.pop(BORDER, 0) + max(owners.values(), default=0))
    remedy = "Use `dmgpy gibbs` or, for a bi-directed graph, `dmgpy covariance fit`"
    if count > MOST_PARAMETERS:
        cause = f"{count:,} free parameters must be estimated together, and `fit` takes {MOST_PARAMETERS:,} at most"
        raise InputError(cause, remedy)
    if len(ties) > MOST_IN_ALL:
        raise InputError(
            f"the model has {len(ties):,} free parameters, and `fit` takes {MOST_IN_ALL:,} at most", remedy
        )
