"""Direct, indirect and total effects, draw by draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis.identified import UnseenMove
from dmgpy.mixed.analysis.moderation import ConditionalEffects, Moderation
from dmgpy.mixed.analysis.moderators import At, Point, choose_moderators, factor_means
from dmgpy.mixed.analysis.paths import Paths
from dmgpy.mixed.analysis.summaries import ROBUST, Estimates
from dmgpy.mixed.fitting import Fit
from dmgpy.mixed.model.parameters import in_block
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.robust import robust_tables
from dmgpy.results import Result, plain
from dmgpy.sampling.estimates import evenly_spaced
from dmgpy.spelling import suggestion
from dmgpy.tables import Table, bounds_header, error_text, first_rows, fixed, number

MOST_PAIRS, MOST_MODERATED, MOST_SHOWN, LEAST_DRAWS = 250_000, 200, 100, 1000
_CELLS_AT_ONCE, _MOST_CELLS = 4_000_000, 20_000_000


@dataclass(repr=False)
class Effects(Result):
    """`table` is indexed by source, target and effect: "direct", "indirect", "total" or, for one path, "via A -> B".

    A pair has a row for each kind of effect that its graph allows, and always one for the total. The `standardized`
    columns scale both variables by their implied standard deviations, draw by draw.
    `identified` says whether the data determine the effect, and `standardized_identified` the same of its standardised
    value; `by_prior` that they do so only with a stated prior. Of a maximum, `n_draws` is 0, and `mean` and `sd` are
    the estimate and its standard error.

    In a model with products, `table` has the effects where the factors are at their means, and `moderation` those at
    other values.
    """

    table: pd.DataFrame
    level: float
    n_draws: int
    warnings: list[str]
    problem: Problem
    moderation: Moderation | None = None

    def to_dict(self) -> dict[str, Any]:
        content = {"command": "effects", "level": self.level, "draws": self.n_draws}
        content |= {"effects": self.table.reset_index().to_dict("records")}
        return plain(content | (self.moderation.to_dict() if self.moderation else {}) | {"warnings": self.warnings})

    def tables(self, in_full: bool = False) -> list[Table]:
        """A total that would only repeat the row before is left out."""
        sizes = self.table.groupby(level=["source", "target"], sort=False)["mean"].transform("size")
        table = self.table[(self.table.index.get_level_values("effect") != "total") | (sizes > 2)]
        sd = "robust_sd" if self.problem.is_clustered else "sd"
        most, rows, last = len(table) if in_full else MOST_SHOWN, [], None
        for (source, target, effect), row in table.head(most).to_dict("index").items():
            mean, *spread = (number(row[key], row["sd"]) for key in ("mean", sd, "lower", "upper"))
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
        header = ["", "", "mean", "MC error", sd.replace("_", " "), *bounds, "standardised", *bounds]
        if not self.n_draws:
            header, rows = ["", "", "estimate", "se", *header[5:]], [row[:3] + row[4:] for row in rows]
        robust = self._robust_tables(table, in_full)
        if self.moderation is None:
            return [Table("Effects", header, rows, more, 2), *robust]
        conditional = self.moderation.tables(self.level, self.n_draws > 0, sd)
        if not in_full:
            conditional = [table.head(MOST_SHOWN, "dmgpy effects -v prints them all") for table in conditional]
        title = "Effects, with the factors of products at their means"
        return [Table(title, header, rows, more, 2), *robust, *conditional]

    def _robust_tables(self, table: pd.DataFrame, in_full: bool) -> list[Table]:
        shown = table[table["identified"] | table["by_prior"]]
        shown = shown.set_axis([f"{source} on {target}, {effect}" for source, target, effect in shown.index])
        if self.moderation:
            for part, key in ((self.moderation.conditional, "at"), (self.moderation.indices, "change")):
                names = [
                    f"{row['source']} on {row['target']}, {row['effect']}, {row[key]}" for _, row in part.iterrows()
                ]
                shown = pd.concat([shown, part.set_axis(names)]) if names else shown
        if not self.n_draws:
            shown = shown.rename(columns={"mean": "estimate", "sd": "se", "robust_sd": "robust_se"})
        return robust_tables(self.problem, shown, self.level, (), None if in_full else MOST_SHOWN)


@checked
def effects(
    posterior: Posterior | Fit,
    sources: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    *,
    at: At = None,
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
    at : str, list of str or dict, optional
        Moderators and their values, as in "z=-1sd,mean,+1sd" or {"z": [2, 4], "sex": "female"}. By default, a
        product's later factors, at their mean and one standard deviation either side, or at each level.
    level : float, default 0.95
        The probability of the intervals.

    Returns
    -------
    Effects
    """
    estimates = Estimates(posterior, level, "effects cannot be estimated")
    problem, index = posterior.problem, posterior.problem.specification.graph.index
    graph, means = Paths(problem), factor_means(problem)
    arrows, reach = graph.arrows, graph.reach
    starts, ends = _chosen(problem, sources), set(_chosen(problem, targets))
    pairs = []
    for source in starts:
        pairs += [(source, target) for target in sorted(reach[source] & ends, key=index.__getitem__)]
    if len(pairs) > MOST_PAIRS:
        cause = f"directed paths join {len(pairs):,} pairs of variables, and the limit is {MOST_PAIRS:,}"
        raise InputError(cause, "Choose some with --from or --to")
    pairs.sort(key=lambda pair: (not arrows.succ[pair[1]] and _measures(problem, pair[1]), index[pair[0]]))
    warnings = _warnings(estimates, graph, means) if pairs else ["No directed path joins these variables."]
    moderators = choose_moderators(problem, at, [] if sources is None else starts, warnings)

    values, cells = posterior.values, max(len(pairs), problem.equations.unrolled.loop_cells)
    count = len(values) if estimates.maximum else max(_MOST_CELLS // max(cells, 1), LEAST_DRAWS)
    draws = evenly_spaced(values, count)
    values, sd = graph.slopes(draws, means), evenly_spaced(posterior.scales, count).T.copy()
    by_path = sources is not None and targets is not None
    unseen, unheld = (UnseenMove(problem, set(loose)) for loose in (estimates.unidentified, estimates.undetermined))
    identified: list[tuple[bool, bool, bool]] = []
    names, positions, done = [], list[int](), 0
    rows, waiting = list[np.ndarray](), list[tuple[np.ndarray, np.ndarray]]()
    for (source, target), (parts, paths) in zip(pairs, graph.parts(values, pairs, by_path), strict=True):
        scale = problem.specification.dummies.get(source, sd[index[source]]) / sd[index[target]]
        waiting += [(part, part * scale) for part in parts.values()]
        for kind in dict.fromkeys([*parts, "total"]):
            names.append((source, target, kind))
            by_data, with_prior = (move.spares(paths.get(kind, [source, target]), kind) for move in (unseen, unheld))
            if means and estimates.unidentified:  # a slope at a point is no parameter, so all on its way must be known
                names_on_way, losses = (
                    graph.parameters(source, target),
                    (estimates.unidentified, estimates.undetermined),
                )
                is_seen, is_held = (names_on_way.isdisjoint(loose) for loose in losses)
                by_data, with_prior = (is_seen, is_seen and by_data[1]), (is_held, is_held and with_prior[1])
            identified.append((*by_data, not all(by_data) and all(with_prior)))
        positions += range(done, done + len(parts)) if len(parts) > 1 else [done, done]
        done += len(parts)
        if len(waiting) * len(values) > _CELLS_AT_ONCE / 16 or (source, target) == pairs[-1]:
            rows.append(_summarize(waiting, estimates))
            waiting = []
    columns = ["mean", "mcse", "sd", "lower", "upper", *ROBUST]
    columns += ["standardized", "standardized_mcse", "standardized_lower", "standardized_upper"]
    columns += ["standardized_robust_lower", "standardized_robust_upper"]
    labels = pd.MultiIndex.from_tuples(names, names=["source", "target", "effect"])
    table = pd.DataFrame(np.concatenate([np.empty((0, len(columns))), *rows])[positions], labels, columns)
    flags = np.array(identified, dtype=bool).reshape(-1, 3)
    table["identified"], table["standardized_identified"], table["by_prior"] = flags.T
    if estimates.method == "ml":
        table.loc[~flags[:, 0], columns[:9]] = table.loc[~flags[:, 1], columns[9:]] = np.nan
    if lost := [f"{source} on {target}" for source, target, _ in labels[~flags[:, 0] & ~flags[:, 2]]]:
        warnings.append(f"The data cannot determine an effect of {listing(dict.fromkeys(lost))}.")
    moderation = None
    if moderators:
        undetermined = set(estimates.undetermined)
        moderated = [
            pair for pair in pairs if graph.is_moderated(*pair) and undetermined.isdisjoint(graph.parameters(*pair))
        ]
        if targets is None:
            moderated = [pair for pair in moderated if arrows.succ[pair[1]] or not _measures(problem, pair[1])]
        if len(moderated) > MOST_MODERATED:
            warnings.append(f"Conditional effects are given for {MOST_MODERATED} pairs. Choose with --from or --to.")
        conditional = ConditionalEffects(estimates, draws, graph, moderated[:MOST_MODERATED], by_path, means)
        moderation = conditional.summarize(moderators)
        if at and moderation.conditional.empty:
            warnings.append(f"None of these effects depends on {listing(dict.fromkeys(m.name for m in moderators))}.")
    warnings += dict.fromkeys(graph.warnings)
    return Effects(table, level, 0 if estimates.maximum else len(values), warnings, problem, moderation)


def _chosen(problem: Problem, given: str | Sequence[str] | None) -> list[str]:
    """The variables named. A name with no block stands for the variable in each, and a categorical covariate for its
    dummies."""
    specification = problem.specification
    variables, covariates = specification.variables, specification.covariates.references
    variables = [name for name in variables if name not in specification.products]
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


def _summarize(parts: list[tuple[np.ndarray, np.ndarray]], estimates: Estimates) -> np.ndarray:
    """A row of the table for each effect, from its raw and standardised values."""
    figures = (estimates.describe(np.array(values).T, robust=True) for values in zip(*parts, strict=True))
    raw, scaled = (np.array(list(figure.values())).T for figure in figures)
    return np.hstack([raw, scaled[:, [0, 1, 3, 4, 7, 8]]])


def _warnings(estimates: Estimates, graph: Paths, means: Point) -> list[str]:
    warnings, arrows = estimates.warnings, graph.arrows
    if loops := graph.loops:
        values = graph.slopes(estimates.values[:1] if estimates.maximum else estimates.thinned(len(loops) ** 3), means)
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
