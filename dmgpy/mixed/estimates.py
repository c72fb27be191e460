"""The estimates of a posterior or a fit as users meet them: their table, and the names that they answer to."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.mixed.model.definitions import inequalities
from dmgpy.mixed.model.parameters import Parameter, in_block, without_block
from dmgpy.mixed.model.roles import loadings_of
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.problem import Problem
from dmgpy.syntax.expressions import format_expression
from dmgpy.tables import Table, estimate_cells, estimate_titles, first_rows, in_columns, number, used_columns

Figures = Mapping[str, Mapping[str, Any]]
"""By a parameter's name, its row of a summary."""
Sections = Mapping[str, Mapping[str, Figures]]
"""By heading, by a parameter's name without its block, and by block, its row."""

DEFINITIONS = "Definitions"
_HEADINGS = {
    "loading": "Loadings",
    "coefficient": "Regressions",
    "covariance": "Covariances",
    "variance": "Variances",
    "intercept": "Intercepts and means",
    "threshold": "Thresholds",
}
_DIAGNOSTICS = ("mcse", "ess_bulk", "rhat")
_SECOND_PART = ("standardized", "standardized_lower", "standardized_upper", "ess_bulk", "rhat")


def lavaan_names(specification: Specification) -> pd.DataFrame:
    """Each quantity's `lhs`, `op` and `rhs` in lavaan, its `label` and, among several blocks, its `group`."""
    loadings = loadings_of(specification)

    def formula(parameter: Parameter) -> tuple[str, str, str]:
        source, target = (without_block(end, parameter.block) for end in (parameter.source, parameter.target))
        match parameter.kind:
            case "coefficient":
                return (source, "=~", target) if parameter in loadings else (target, "~", source)
            case "intercept":
                return target, "~1", ""
            case "threshold":
                return target, "|", source
        return source, "~~", target

    rows = [(*formula(p), p.label or "", p.block) for p in specification.parameters]
    rows += [(d.name, ":=", format_expression(d.expression), d.name, "") for d in specification.definitions]
    names = pd.DataFrame(rows, list(specification.columns), ["lhs", "op", "rhs", "label", "group"])
    return names if len(specification.blocks) > 1 else names.drop(columns="group")


def is_signed(specification: Specification) -> np.ndarray:
    """For each quantity in a draw, whether its sign is in question: it is not fixed, and is no variance."""
    parameters = [p.value is None and p.kind != "variance" for p in specification.parameters]
    return np.array(parameters + [True] * len(specification.definitions))


def covariate_moments(specification: Specification) -> set[str]:
    """The free covariates' means, variances and covariances, but for those that the user labels or gives a prior."""
    free = set(specification.covariates.coded(specification.covariates.free))
    return {
        p.name
        for p in specification.of_kind("intercept", "variance", "covariance")
        if without_block(p.target, p.block) in free and not (p.label or p.prior or p.value)
    }


def shown_names(problem: Problem) -> list[str]:
    """The quantities that have an estimate in the table."""
    left_out = set(problem.undetermined) | covariate_moments(problem.specification) | problem.specification.auxiliary
    return [name for name in problem.columns if name not in left_out]


def sections(problem: Problem, figures: Figures, hidden: Collection[str], boundary: Collection[str] = ()) -> Sections:
    """The rows worth showing, each with the `status` and `label` that `tables.estimate_cells` takes."""
    specification, by_prior = problem.specification, set(problem.identified_by_prior)
    intercepts = specification.of_kind("intercept")
    with_a_mean = {p.written_name for p in intercepts if not p.by_default}
    left_out = problem.unobserved | {p.name for p in intercepts if p.written_name not in with_a_mean}
    left_out |= covariate_moments(specification) - set(hidden)
    left_out |= specification.auxiliary
    probabilities = inequalities(specification.definitions)

    def row(name: str, label: str = "", is_fixed: bool = False) -> Mapping[str, Any]:
        centre = figures[name].get("mean", figures[name].get("estimate"))
        if name in hidden:
            return {"status": "unidentified", "label": label}
        if centre is None or not math.isfinite(centre):
            return {"status": "undefined", "label": label}
        status = None
        if is_fixed:
            status = "fixed"
        elif name in boundary:
            status = "boundary"
        elif name in probabilities and figures[name].get("sd", figures[name].get("se")) == 0:
            status = "all draws"
        identified = "by the prior" if name in by_prior else ""
        return {
            **figures[name],
            "status": status,
            "label": label,
            "identified": identified,
            "is_robust": bool(problem.design),
        }

    loadings = loadings_of(specification)
    parts: dict[str, dict[str, dict[str, Any]]] = {heading: {} for heading in _HEADINGS.values()}
    for p in specification.parameters:
        if p.name not in left_out:
            label = "equal" if p.label == p.written_name else p.label or ""
            blocks = parts[_HEADINGS["loading" if p in loadings else p.kind]].setdefault(p.written_name, {})
            blocks[p.block] = row(p.name, label, p.value is not None)
    parts[DEFINITIONS] = {definition.name: {"": row(definition.name)} for definition in specification.definitions}
    return {heading: part for heading, part in parts.items() if part}


def parameter_tables(parts: Sections, level: float, digits: int | None = None, most: int | None = None) -> list[Table]:
    """The `sections` in one table, with at `most` so many rows each. With `digits`, it is for print: no diagnostics.

    Several blocks stand side by side, a few to a table. Their standardised values and the definitions then follow.
    """
    keys = [key for key in estimate_titles(level) if digits is None or key not in _DIAGNOSTICS]
    blocks = list(dict.fromkeys(block for part in parts.values() for rows in part.values() for block in rows if block))
    if not blocks:
        return [_table("", parts, [""], keys, level, digits, most)]
    of_blocks = {heading: part for heading, part in parts.items() if heading != DEFINITIONS}
    abreast = 2 if digits is None else 3
    sets = [names.tolist() for names in np.array_split(blocks, math.ceil(len(blocks) / abreast))]
    raw = [key for key in keys if key not in _SECOND_PART]
    columns = {"Estimates": raw, "Standardised estimates": [key for key in keys if key in _SECOND_PART]}
    tables = [
        _table(title, of_blocks, names, columns[title], level, digits, most) for title in columns for names in sets
    ]
    if DEFINITIONS in parts:
        tables.append(_table(DEFINITIONS, {"": parts[DEFINITIONS]}, [""], keys, level, digits, most))
    return tables


def _table(
    title: str,
    parts: Sections,
    blocks: Sequence[str],
    keys: list[str],
    level: float,
    digits: int | None,
    most: int | None,
) -> Table:
    """These columns for each of these blocks, after the names and any labels."""
    cells = {
        heading: {
            name: [estimate_cells(rows[block], digits) if block in rows else {} for block in blocks]
            for name, rows in list(part.items())[:most]
            if rows.keys() & blocks
        }
        for heading, part in parts.items()
    }
    filled = [row for part in cells.values() for rows in part.values() for row in rows]
    keys, titles = used_columns(keys, filled), estimate_titles(level)
    n_labels = 2 if any(row.get("label") for row in filled) else 1

    def lines() -> Iterator[list[str]]:
        for heading, part in cells.items():
            if heading and part:
                yield [heading]
            for name, rows in part.items():
                labels = [row.get("label", "") for row in rows]
                label = labels[0] if len(set(labels)) == 1 else ", ".join(label or "-" for label in labels)
                yield [f"  {name}", label][:n_labels] + [cell for row in rows for cell in in_columns(row, keys)]

    header = ["", "label"][:n_labels] + [titles[key] for key in keys] * len(blocks)
    spans = [("", n_labels), *((block, len(keys)) for block in blocks)] if any(blocks) else []
    cut = {
        heading: first_rows(len(part), most or len(part), "`dmgpy table` has them all")
        for heading, part in parts.items()
    }
    note = " ".join(f"{heading}: {text}" for heading, text in cut.items() if text)
    return Table(title, header, list(lines()), note, n_labels, spans)


def covariance_table(title: str, covariance: pd.DataFrame) -> Table:
    rows = [[name, *map(number, row)] for name, row in zip(covariance.index, covariance.to_numpy(), strict=True)]
    return Table(title, ["", *covariance.columns], rows)


def parameter_aliases(specification: Specification) -> dict[str, str]:
    """Each parameter's name by its other spellings, which have no spaces: its label, and lavaan's names for it."""
    aliases: dict[str, str] = {}
    latent = set(specification.latent)
    for parameter in specification.parameters:
        source, target = (without_block(end, parameter.block) for end in (parameter.source, parameter.target))
        formulas = [parameter.written_name]
        if parameter.kind == "coefficient":
            formulas.append(f"{target}~{source}")
            if parameter.source in latent:
                formulas.append(f"{source}=~{target}")
        elif parameter.kind == "intercept":
            formulas.append(f"{target}~1")
        elif parameter.kind != "threshold":
            formulas += [f"{source}~~{target}", f"{target}~~{source}", f"{target}<->{source}"]
        spellings = [in_block(formula, parameter.block) for formula in formulas]
        if parameter.label:
            spellings.append(parameter.label)
        for spelling in spellings:
            aliases.setdefault("".join(spelling.split()), parameter.name)
    return aliases
