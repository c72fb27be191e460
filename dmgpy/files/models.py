"""A domain's mixed graph model, matched to its data."""

from dmgpy.data import Data
from dmgpy.files.domain import Domain
from dmgpy.mixed.problem import Problem, build_problem


def read_problem(domain: Domain, legacy: bool = False) -> tuple[Problem, Data]:
    """The problem, and the data as read. `legacy` reads the model as it was read for runs of format 1."""
    model, data = domain.read_model(legacy), domain.read_data()
    return build_problem(model, data, domain.options.ignore), data
