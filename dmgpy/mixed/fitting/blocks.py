"""The sets of parameters that a fit can take one at a time, and the limits on their sizes."""

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.engine.blocks import positions, variable_blocks
from dmgpy.mixed.model.identification import MOST_PARAMETERS
from dmgpy.mixed.model.specification import Parameter, Specification
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.sample import Sample

MOST_IN_ALL = 8000


def independent_blocks(specification: Specification, sample: Sample, groups: list[list[Parameter]]) -> list[np.ndarray]:
    """Positions in `groups`, so that likelihood and prior are products with a factor for each block.

    With complete data and no latents there is one for each district, unless a cycle or a label joins several.
    """
    if specification.latent or not sample.is_complete:
        return [np.arange(len(groups))]
    owners = [group[0].target for group in groups]
    return positions(variable_blocks(specification, owners, most=len(groups)), owners)


def check_size(problem: Problem, splits: bool) -> None:
    """A block's time grows as the cube of its size, and the memory as the square of all of them together."""
    groups = problem.specification.free_groups()
    blocks = independent_blocks(problem.specification, problem.sample, groups) if splits else [groups]
    remedy = "Use `dmgpy gibbs` or, for a bi-directed graph, `dmgpy covariance fit`"
    if (count := max(map(len, blocks))) > MOST_PARAMETERS:
        cause = f"{count:,} free parameters must be estimated together, and `fit` takes {MOST_PARAMETERS:,} at most"
        raise InputError(cause, remedy)
    if len(groups) > MOST_IN_ALL:
        raise InputError(
            f"the model has {len(groups):,} free parameters, and `fit` takes {MOST_IN_ALL:,} at most", remedy
        )
