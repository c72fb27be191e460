"""A domain's mixed graph model, matched to its data."""

from dmgpy.files.domain import Domain
from dmgpy.mixed.model.multiblock.groups import Samples
from dmgpy.mixed.problem import Problem, build_problem


def read_problem(domain: Domain, legacy: bool = False) -> tuple[Problem, Samples]:
    """The problem, and the data as read. `legacy` reads the model as it was read for runs of format 1."""
    model = domain.read_model(legacy)
    data = domain.read_samples(model)
    return build_problem(model, data, domain.options.ignore), data
