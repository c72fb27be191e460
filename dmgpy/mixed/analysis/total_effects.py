"""Direct, indirect and total effects, draw by draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from operator import itemgetter
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis.identified import UnseenMove
from dmgpy.mixed.analysis.summaries import Estimates
from dmgpy.mixed.fitting import Fit
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain
from dmgpy.spelling import suggestion
from dmgpy.tables import Table, bounds_header, error_text, first_rows, fixed, number

MOST_PATHS, MOST_PAIRS, MOST_SHOWN, LEAST_DRAWS = 200, 250_000, 100, 1000
_CELLS_AT_ONCE, _MOST_CELLS = 4_000_000, 20_000_000


@dataclass(repr=False)
class Effects(Result):
    """`table` is indexed by source, target and effect: "direct", "indirect", "total" or, for one path, "via A -> B".

    A pair has a row for each kind of effect that its graph allows, and always one for the total. The `standardized`
    columns scale both variables by their implied standard deviations, draw by draw.
    `identified` says whether the data determine the effect, and `standardized_identified` the same of its standardised
    value; `by_prior` that they do so only with a stated prior. Of a maximum, `n_draws` is 0, and `mean` and `sd` are
    the estimate and its standard error.
    """

    table: pd.DataFrame
    level: float
    n_draws: int
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        content = {"command": "effects", "level": self.level, "draws": self.n_draws}
        return plain(content | {"effects": self.table.reset_index().to_dict("records"), "warnings": self.warnings})

    def tables(self, in_full: bool = False) -> list[Table]:
        """A total that would only repeat the row before is left out."""
        sizes = self.table.groupby(level=["source", "target"], sort=False)["mean"].transform("size")
        table = self.table[(self.table.index.get_level_values("effect") != "total") | (sizes > 2)]
        most, rows, last = len(table) if in_full else MOST_SHOWN, [], None
        for (source, target, effect), row in table.head(most).to_dict("index").items():
            mean, *spread = (number(row[key], row["sd"]) for key in ("mean", "sd", "lower", "upper"))
            cells = [mean, error_text(row["mcse"]), *(spread if row["sd"] else ["fixed", "", ""])]
            standardized = [fixed(row[f"standardized{end}"]) for end in ("", "_lower", "_upper")]
            if row["by_prior"]:
                effect += ", by the prior"
            elif not row["identified"]:
                cells = ["unidentified", "", "", "", ""]
            if row["standardized_identified"] or row["by_prior"]:
                cells += standardized
            else:
                cells += ["unidentified", "", ""]
            pair = f"{source} on {target}"
            rows.append(["" if pair == last else pair, effect, *cells])
            last = pair
        bounds, more = bounds_header(self.level), first_rows(len(table), most, "dmgpy effects -v prints them all")
        header = ["", "", "mean", "MC error", "sd", *bounds, "standardised", *bounds]
        if not self.n_draws:
            header, rows = ["", "", "estimate", "se", *header[5:]], [row[:3] + row[4:] for row in rows]
        return [Table("Effects", header, rows, more, 2)]


@checked
def effects(
    posterior: Posterior | Fit,
    sources: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
) -> Effects:
    """The effects between all variables that a directed path joins, or only from `sources` or on `targets`.

    With B the coefficients, the total effects are (I - B)^-1 - I, and the indirect ones are those less B (Bollen,
    1987). Given both `sources` and `targets`, an acyclic model's indirect effects are also split by path.

    Parameters
    ----------
    posterior : Posterior or Fit
        From `gibbs`, `load_posterior` or `fit`. A maximum gives intervals by the delta method.
    sources, targets : str or list of str, optional
        Variables, as a list, "A,B" or a range. A categorical covariate stands for its dummies. By default, all.
    level : float, default 0.95
        The probability of the intervals.

    Returns
    -------
    Effects
    """
    estimates = Estimates(posterior, level, "effects cannot be estimated")
    problem, index = posterior.problem, posterior.problem.specification.graph.index
    arrows = _arrows(problem)
    starts, ends = _chosen(problem, sources), set(_chosen(problem, targets))
    pairs, reach = [], {name: nx.descendants(arrows, name) for name in arrows}
    for source in starts:
        pairs += [(source, target) for target in sorted(reach[source] & ends, key=index.__getitem__)]
    if len(pairs) > MOST_PAIRS:
        cause = f"directed paths join {len(pairs):,} pairs of variables, and the limit is {MOST_PAIRS:,}"
        raise InputError(cause, "Choose some with --from or --to")
    pairs.sort(key=lambda pair: (not arrows.succ[pair[1]] and _measures(problem, pair[1]), index[pair[0]]))
    loops = [name for part in nx.strongly_connected_components(arrows) if len(part) > 1 for name in part]
    warnings = _warnings(estimates, arrows, loops) if pairs else ["No directed path joins these variables."]

    values, cells = posterior.values, max(len(pairs), problem.equations.unrolled.loop_cells)
    step = 1 if estimates.maximum else max(1, min(cells * len(values) // _MOST_CELLS, len(values) // LEAST_DRAWS))
    values, sd = values[::step], posterior.scales[::step].T.copy()
    by_path = sources is not None and targets is not None and not loops
    unseen, unheld = (UnseenMove(problem, set(loose)) for loose in (estimates.unidentified, estimates.undetermined))
    identified: list[tuple[bool, bool, bool]] = []
    names, positions, done = [], list[int](), 0
    rows, waiting = list[np.ndarray](), list[tuple[np.ndarray, np.ndarray]]()
    for (source, target), total in zip(pairs, _totals(problem, pairs, values), strict=True):
        edge = arrows.get_edge_data(source, target)
        parts = {"direct": values[:, edge["column"]]} if edge else {}
        if not edge or target in loops or any(target in reach[child] for child in arrows[source]):
            parts["indirect"] = total - parts.get("direct", 0)
        paths = _paths(arrows, reach, source, target, warnings) if by_path else {}
        for kind, path in paths.items():
            parts[kind] = values[:, [arrows.edges[edge]["column"] for edge in pairwise(path)]].prod(axis=1)
        if len(parts) > 1:
            parts["total"] = total
        scale = problem.specification.dummies.get(source, sd[index[source]]) / sd[index[target]]
        waiting += [(part, part * scale) for part in parts.values()]
        for kind in dict.fromkeys([*parts, "total"]):
            names.append((source, target, kind))
            by_data = unseen.spares(path := paths.get(kind, [source, target]), kind)
            identified.append((*by_data, not all(by_data) and all(unheld.spares(path, kind))))
        positions += range(done, done + len(parts)) if len(parts) > 1 else [done, done]
        done += len(parts)
        if len(waiting) * len(values) > _CELLS_AT_ONCE / 16 or (source, target) == pairs[-1]:
            rows.append(_summarize(waiting, estimates))
            waiting = []
    columns = ["mean", "mcse", "sd", "lower", "upper"]
    columns += ["standardized", "standardized_mcse", "standardized_lower", "standardized_upper"]
    labels = pd.MultiIndex.from_tuples(names, names=["source", "target", "effect"])
    table = pd.DataFrame(np.concatenate([np.empty((0, len(columns))), *rows])[positions], labels, columns)
    flags = np.array(identified, dtype=bool).reshape(-1, 3)
    table["identified"], table["standardized_identified"], table["by_prior"] = flags.T
    if estimates.method == "ml":
        table.loc[~flags[:, 0], columns[:5]] = table.loc[~flags[:, 1], columns[5:]] = np.nan
    if lost := [f"{source} on {target}" for source, target, _ in labels[~flags[:, 0] & ~flags[:, 2]]]:
        warnings.append(f"The data cannot determine an effect of {listing(dict.fromkeys(lost))}.")
    return Effects(table, level, 0 if estimates.maximum else len(values), warnings)


def _totals(problem: Problem, pairs: list[tuple[str, str]], values: np.ndarray) -> Iterator[np.ndarray]:
    """Each pair's total effect by draw."""
    index = problem.specification.graph.index
    runs = [(index[source], [index[target] for _, target in run]) for source, run in groupby(pairs, key=itemgetter(0))]
    columns = problem.equations.effects_of(values, [source for source, _ in runs])
    for (_, targets), totals in zip(runs, columns, strict=True):
        yield from (totals[target] for target in targets)


def _arrows(problem: Problem) -> nx.DiGraph:
    """The directed edges that are not fixed at 0, each with its column in a draw."""
    arrows: nx.DiGraph = nx.DiGraph()
    arrows.add_nodes_from(problem.specification.variables)
    for column, parameter in enumerate(problem.specification.parameters):
        if parameter.kind == "coefficient" and parameter.value != 0:
            arrows.add_edge(parameter.source, parameter.target, column=column)
    return arrows


def _chosen(problem: Problem, given: str | Sequence[str] | None) -> list[str]:
    """The variables named. A name with no block stands for the variable in each, and a categorical covariate for its
    dummies."""
    specification = problem.specification
    variables, covariates = specification.variables, specification.covariates.references
    if given is None:
        return variables
    bare = {name: name.removesuffix(in_block("", specification.variance(name).block)) for name in variables}
    try:
        names = set(expand_columns(given, list(dict.fromkeys([*bare.values(), *variables, *covariates]))))
    except InputError as error:
        name = error.cause.removeprefix("there is no column ")
        near = suggestion(name, variables)
        remedy = f"The nearest is {near}" if near else f"Its variables are {listing(variables)}"
        raise InputError(f"{name} is not a variable of the model", remedy) from None
    dummies = tuple(f"{name}[" for name in names if name in covariates)
    return [name for name in variables if {name, bare[name]} & names or name.startswith(dummies)]


def _measures(problem: Problem, name: str) -> bool:
    latent = problem.specification.latent
    return name not in latent and any(parent in latent for parent in problem.specification.graph.parents(name))


def _paths(
    arrows: nx.DiGraph, reach: dict[str, set[str]], source: str, target: str, warnings: list[str]
) -> dict[str, list[str]]:
    """Each indirect path, by the name of its effect."""
    between = arrows.subgraph([source, target, *(name for name in reach[source] if target in reach[name])])
    paths = list(islice((path for path in nx.all_simple_paths(between, source, target) if path[2:]), MOST_PATHS + 1))
    if len(paths) > MOST_PATHS:
        warnings.append(f"More than {MOST_PATHS} paths lead from {source} to {target}, so they are not listed.")
        return {}
    return {"via " + " -> ".join(path[1:-1]): path for path in sorted(paths, key=len)}


def _summarize(parts: list[tuple[np.ndarray, np.ndarray]], estimates: Estimates) -> np.ndarray:
    """A row of the table for each effect, from its raw and standardised values."""
    figures = (estimates.describe(np.array(values).T) for values in zip(*parts, strict=True))
    raw, scaled = (np.array(list(figure.values())).T for figure in figures)
    return np.hstack([raw, scaled[:, [0, 1, 3, 4]]])


def _warnings(estimates: Estimates, arrows: nx.DiGraph, loops: list[str]) -> list[str]:
    warnings = estimates.warnings
    if loops:
        values = estimates.values[:1] if estimates.maximum else estimates.thinned(len(loops) ** 3)
        position = {name: k for k, name in enumerate(loops)}
        feedback = np.zeros((len(values), len(loops), len(loops)))
        for source, target, column in arrows.subgraph(loops).edges(data="column"):
            feedback[:, position[target], position[source]] = values[:, column]
        if (share := (np.abs(np.linalg.eigvals(feedback)).max(axis=1) >= 1).mean()) > 0.01:
            where = "At the estimates" if estimates.maximum else f"In {share:.0%} of the draws"
            warnings.append(
                f"{where} the feedback among {listing(sorted(loops))} does not die out. There the "
                "total effects solve the equations, but are not sums over paths."
            )
    return warnings
