"""A domain's mixed graph model, as its files and the options describe it."""

from dataclasses import dataclass

from dmgpy.files.domain import Domain
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.problem import Problem, pose


@dataclass(frozen=True)
class ModelOptions:
    """The options that change the model which a domain's files describe."""

    ignore: str | None = None
    ordinal: str | None = None
    std_lv: bool = False


def read_model(domain: Domain, options: ModelOptions) -> Model:
    return Model(domain.read_statements(options.std_lv), ordinal=options.ordinal, std_lv=options.std_lv)


def read_problem(domain: Domain, options: ModelOptions) -> Problem:
    return pose(read_model(domain, options), domain.read_data(), options.ignore)
