"""Direct, indirect and total effects, draw by draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import expand_columns
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis.identified_effects import EffectIdentification, Identified
from dmgpy.mixed.analysis.moderation import ConditionalEffects, Moderation
from dmgpy.mixed.analysis.moderators import At, Point, choose_moderators, factor_means
from dmgpy.mixed.analysis.paths import Pair, Paths
from dmgpy.mixed.analysis.summaries import ROBUST, Estimates
from dmgpy.mixed.fitting import Fit
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.robust import robust_tables
from dmgpy.results import Result, plain
from dmgpy.sampling.estimates import evenly_spaced
from dmgpy.spelling import suggestion
from dmgpy.tables import Table, bounds_header, error_text, first_rows, fixed, number

MOST_PAIRS, MOST_MODERATED, MOST_SHOWN, LEAST_DRAWS = 250_000, 200, 100, 1000
_CELLS_AT_ONCE, _MOST_CELLS = 250_000, 20_000_000
_RAW = ["mean", "mcse", "sd", "lower", "upper", *ROBUST]
_STANDARDIZED = {
    "standardized": "mean",
    **{f"standardized_{key}": key for key in ("mcse", "lower", "upper", "robust_lower", "robust_upper")},
}
"""The table's columns for standardised effects, each with its key in a summary."""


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
        sd = "robust_sd" if self.problem.design else "sd"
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
    problem = posterior.problem
    paths, means = Paths(problem), factor_means(problem)
    starts = _chosen(problem, sources)
    pairs = _joined_pairs(problem, paths, starts, set(_chosen(problem, targets)))
    warnings = _warnings(estimates, paths, means) if pairs else ["No directed path joins these variables."]
    moderators = choose_moderators(problem, at, [] if sources is None else starts, warnings)

    count, cells = len(posterior.values), max(len(pairs), problem.equations.unrolled.loop_cells, 1)
    draws = evenly_spaced(posterior.values, count if estimates.maximum else max(_MOST_CELLS // cells, LEAST_DRAWS))
    by_path = sources is not None and targets is not None
    table = _effects_table(estimates, paths, pairs, by_path, paths.slopes(draws, means))
    lost = table.index[~(table["identified"] | table["by_prior"])]
    if names := listing(dict.fromkeys(f"{source} on {target}" for source, target, _ in lost)):
        warnings.append(f"The data cannot determine an effect of {names}.")

    moderation = None
    if moderators:
        undetermined = set(estimates.undetermined)
        moderated = [
            pair for pair in pairs if paths.is_moderated(*pair) and undetermined.isdisjoint(paths.parameters(*pair))
        ]
        if targets is None:
            moderated = [(source, target) for source, target in moderated if not _is_indicator(problem, paths, target)]
        if len(moderated) > MOST_MODERATED:
            warnings.append(f"Conditional effects are given for {MOST_MODERATED} pairs. Choose with --from or --to.")
        conditional = ConditionalEffects(estimates, draws, paths, moderated[:MOST_MODERATED], by_path, means)
        moderation = conditional.summarize(moderators)
        if at and moderation.conditional.empty:
            warnings.append(f"None of these effects depends on {listing(dict.fromkeys(m.name for m in moderators))}.")
    warnings += dict.fromkeys(paths.warnings)
    return Effects(table, level, 0 if estimates.maximum else len(draws), warnings, problem, moderation)


def _joined_pairs(problem: Problem, paths: Paths, sources: list[str], targets: set[str]) -> list[Pair]:
    """Those that a directed path joins, with the effects on indicators last."""
    index = problem.specification.graph.index
    pairs = [(source, target) for source in sources for target in paths.reach[source] & targets]
    if len(pairs) > MOST_PAIRS:
        cause = f"directed paths join {len(pairs):,} pairs of variables, and the limit is {MOST_PAIRS:,}"
        raise InputError(cause, "Choose some with --from or --to")
    indicators = {name for name in targets if _is_indicator(problem, paths, name)}
    return sorted(pairs, key=lambda pair: (pair[1] in indicators, index[pair[0]], index[pair[1]]))


def _effects_table(
    estimates: Estimates, paths: Paths, pairs: list[Pair], by_path: bool, slopes: np.ndarray
) -> pd.DataFrame:
    """`Effects.table`, from the `slopes` of evenly spaced draws. A few effects' draws are held at a time."""
    specification, identification = estimates.problem.specification, EffectIdentification(estimates, paths)
    index, sd = specification.graph.index, evenly_spaced(estimates.source.scales, len(slopes)).T.copy()
    names, flags, summaries = [], [], [np.empty((0, len(_RAW) + len(_STANDARDIZED)))]
    positions: list[int] = []  # of each name's row among the summaries
    waiting: list[tuple[np.ndarray, np.ndarray]] = []
    n_summarized = 0
    for (source, target), (parts, path_of) in zip(pairs, paths.parts(slopes, pairs, by_path), strict=True):
        row_of = {kind: k for k, kind in enumerate(parts, n_summarized + len(waiting))}
        row_of.setdefault("total", n_summarized + len(waiting))  # a lone part is the total too
        for kind, position in row_of.items():
            names.append((source, target, kind))
            flags.append(identification.of(path_of.get(kind, [source, target]), kind))
            positions.append(position)
        scale = specification.dummies.get(source, sd[index[source]]) / sd[index[target]]
        waiting += [(part, part * scale) for part in parts.values()]
        if len(waiting) * len(slopes) > _CELLS_AT_ONCE or (source, target) == pairs[-1]:
            summaries.append(_summarize(waiting, estimates))
            n_summarized, waiting = n_summarized + len(waiting), []

    labels = pd.MultiIndex.from_tuples(names, names=["source", "target", "effect"])
    table = pd.DataFrame(np.concatenate(summaries)[positions], labels, [*_RAW, *_STANDARDIZED])
    table = table.join(pd.DataFrame(flags, labels, Identified._fields, dtype=bool))
    if estimates.method == "ml":
        table.loc[~table["identified"], _RAW] = np.nan
        table.loc[~table["standardized_identified"], list(_STANDARDIZED)] = np.nan
    return table


def _chosen(problem: Problem, given: str | Sequence[str] | None) -> list[str]:
    """The variables named. A name with no block stands for the variable in each, and a categorical covariate for its
    dummies."""
    specification = problem.specification
    variables, covariates = specification.variables, specification.covariates.references
    variables = [name for name in variables if name not in specification.products]
    if given is None:
        return variables
    bare = {name: specification.written_name(name) for name in variables}
    try:
        names = set(expand_columns(given, list(dict.fromkeys([*bare.values(), *variables, *covariates]))))
    except InputError as error:
        name = error.cause.removeprefix("there is no column ")
        near = suggestion(name, variables)
        remedy = f"The nearest is {near}" if near else f"Its variables are {listing(variables)}"
        raise InputError(f"{name} is not a variable of the model", remedy) from None
    names.update(specification.covariates.coded(names.intersection(covariates)))
    return [name for name in variables if name in names or bare[name] in names]


def _is_indicator(problem: Problem, paths: Paths, name: str) -> bool:
    """Whether it is a column with a latent parent and no child."""
    latent, parents = problem.specification.latent, problem.specification.graph.parents(name)
    return name not in latent and not paths.arrows.succ[name] and any(parent in latent for parent in parents)


def _summarize(parts: list[tuple[np.ndarray, np.ndarray]], estimates: Estimates) -> np.ndarray:
    """A row of the table for each effect, from its raw and standardised values."""
    raw, standardized = (estimates.describe(np.array(values).T, robust=True) for values in zip(*parts, strict=True))
    return np.column_stack([*(raw[key] for key in _RAW), *(standardized[key] for key in _STANDARDIZED.values())])


def _warnings(estimates: Estimates, paths: Paths, means: Point) -> list[str]:
    warnings, arrows = estimates.warnings, paths.arrows
    if loops := paths.loops:
        values = paths.slopes(estimates.values[:1] if estimates.maximum else estimates.thinned(len(loops) ** 3), means)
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
