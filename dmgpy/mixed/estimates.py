"""The estimates of a posterior or a fit as users meet them: their table, and the names that they answer to."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.problem import Problem
from dmgpy.tables import Table, estimates_table, number

Figures = Mapping[str, Mapping[str, Any]]
"""By a parameter's name, its row of a summary."""

_HEADINGS = {
    "coefficient": "Coefficients",
    "covariance": "Error covariances",
    "variance": "Error variances",
    "intercept": "Intercepts",
    "threshold": "Thresholds",
}


def hidden_names(problem: Problem) -> set[str]:
    """Unidentified quantities get no figure, unless the user's prior identifies them."""
    return set(problem.undetermined)


def covariate_moments(specification: Specification) -> set[str]:
    """The free covariates' means, variances and covariances, but for those that the user labels or gives a prior."""
    free = set(specification.covariates.coded(specification.covariates.free))
    return {
        p.name
        for p in specification.of_kind("intercept", "variance", "covariance")
        if p.target.removesuffix(in_block("", p.block) if p.block else "") in free
        and not (p.label or p.prior or p.value)
    }


def sections(problem: Problem, figures: Figures, hidden: Collection[str], boundary: Collection[str] = ()) -> Figures:
    """Under each heading, the rows worth showing, in the form that `tables.estimates_table` takes."""
    specification = problem.specification
    fixed = {parameter.name for parameter in specification.parameters if parameter.value is not None}
    left_out = problem.unobserved | {p.name for p in specification.of_kind("intercept") if p.by_default}
    left_out |= covariate_moments(specification) - set(hidden)
    by_prior = set(problem.identified_by_prior)

    def row(name: str) -> Mapping[str, Any]:
        centre = figures[name].get("mean", figures[name].get("estimate"))
        if name in hidden:
            return {"status": "unidentified"}
        if centre is None or not math.isfinite(centre):
            return {"status": "undefined"}
        status = "fixed" if name in fixed else "boundary" if name in boundary else None
        return {**figures[name], "status": status, "identified": "by the prior" if name in by_prior else ""}

    names = {heading: [p.name for p in specification.of_kind(kind)] for kind, heading in _HEADINGS.items()}
    names["Defined"] = [definition.name for definition in specification.definitions]
    rows = {heading: {name: row(name) for name in part if name not in left_out} for heading, part in names.items()}
    return {heading: part for heading, part in rows.items() if part}


def parameter_table(parts: Figures, level: float) -> Table:
    """All the `sections` in one table."""
    rows: dict[str, Any] = {}
    for heading, part in parts.items():
        rows |= {heading: {}, **{f"  {name}": row for name, row in part.items()}}
    return estimates_table("", rows, level, most=None)


def covariance_table(title: str, covariance: pd.DataFrame) -> Table:
    rows = [[name, *map(number, row)] for name, row in zip(covariance.index, covariance.to_numpy(), strict=True)]
    return Table(title, ["", *covariance.columns], rows)


def parameter_aliases(specification: Specification) -> dict[str, str]:
    """Each parameter's name by its other spellings, which have no spaces: its label, and lavaan's names for it."""
    aliases, latent = dict[str, str](), set(specification.latent)
    for parameter in specification.parameters:
        source, target, name = parameter.source, parameter.target, parameter.name
        spellings = [name, parameter.label or name]
        if parameter.kind == "coefficient":
            spellings += [f"{target}~{source}", f"{source}=~{target}" if source in latent else name]
        elif parameter.kind == "intercept":
            spellings.append(f"{target}~1")
        elif parameter.kind != "threshold":
            spellings += [f"{source}~~{target}", f"{target}~~{source}", f"{target}<->{source}"]
        for spelling in spellings:
            aliases.setdefault("".join(spelling.split()), name)
    return aliases
