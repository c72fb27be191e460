"""The result of `graph`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dmgpy.arguments import checked
from dmgpy.errors import InputError, listing
from dmgpy.graphs.equivalence import Replacement
from dmgpy.graphs.independences import Independence
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.graphs.separation import Separation
from dmgpy.implications.effect import Effect
from dmgpy.results import Result, plain
from dmgpy.spelling import respelling
from dmgpy.tables import Table, counted, fixed, sentences

MOST_ROWS_SHOWN, ALPHA = 50, 0.05


@dataclass(repr=False)
class Implications(Result):
    """What a graph implies.

    Attributes
    ----------
    graph : MixedGraph
        The graph as written, with the networkx graphs `directed` and `bidirected`.
    observed, latent : list of str
        Its variables.
    independences : list of (a, b, given)
        One for each pair that observed variables can separate, with a minimal set that does.
    tests : DataFrame or None
        With data, a row for each of those: `a`, `b`, `given`, `n`, `r`, `p` and Holm's `p_adjusted`.
    replacements : list of (edge, by)
        Edges that can be replaced, one at a time, with no change in fit.
    effect : Effect or None
        With a source and a target: `identified`, `reason`, `adjustment_sets` and `instruments`.
    given : list of str or None
        The set whose separation of the source and the target was asked about.
    warnings : list of str
        Among them, which lists were cut.
    """

    graph: MixedGraph
    observed: list[str]
    latent: list[str]
    independences: list[Independence]
    tests: pd.DataFrame | None
    replacements: list[Replacement]
    effect: Effect | None
    given: list[str] | None
    warnings: list[str]

    @checked
    def separated(self, a: Sequence[str], b: Sequence[str], given: Sequence[str] = ()) -> bool:
        """Whether two variables, or two sets of them, are m-separated.

        Parameters
        ----------
        a, b : str or list of str
            Variables, which may be latent.
        given : list of str
            The variables that are held fixed.

        Returns
        -------
        bool
        """
        sets = [named_variables(names, self.graph) for names in (a, b, given)]
        check_distinct([name for names in sets for name in names])
        separation = Separation(self.graph)
        return bool(separation.separated(*map(separation.mask, sets))[0])

    def facts(self) -> dict[str, str]:
        facts = {"Observed": listing(self.observed, 30), "Latents": listing(self.latent, 30)}
        if loops := self.graph.loops():
            facts["Feedback"] = "; ".join(map(listing, loops)) + ". The results hold for linear equations only."
        if effect := self.effect:
            verdict = {True: "yes", False: "no", None: "not checked"}[effect.identified]
            facts |= {"Effect": f"of {effect.source} on {effect.target}", "Identified": f"{verdict}: {effect.reason}"}
            if self.given is not None:
                verdict = "yes" if self.separated(effect.source, effect.target, self.given) else "no"
                facts["Separated"] = f"{verdict}, given {_set_text(self.given)}"
        return facts

    def tables(self, in_full: bool = False) -> list[Table]:
        tables = [*self._effect_tables(), self._independence_table(), self._replacement_table()]
        return tables if in_full else [table.head(MOST_ROWS_SHOWN, "-v prints them all") for table in tables]

    def to_dict(self) -> dict[str, Any]:
        independences = [independence._asdict() for independence in self.independences]
        if self.tests is not None:
            independences = plain(self.tests.to_dict("records"))
        content: dict[str, Any] = {"command": "graph", "observed": self.observed, "latent": self.latent}
        content["acyclic"] = not self.graph.loops()
        if effect := self.effect:
            content |= {"from": effect.source, "to": effect.target, "identified": effect.identified}
            content |= {"reason": effect.reason, "adjustment_sets": effect.adjustment_sets}
            content["instruments"] = [instrument._asdict() for instrument in effect.instruments]
            if self.given is not None:
                content |= {"given": self.given, "separated": self.separated(effect.source, effect.target, self.given)}
        content["replacements"] = [replacement._asdict() for replacement in self.replacements]
        return content | {"independences": independences, "warnings": list(self.warnings)}

    def _effect_tables(self) -> Iterator[Table]:
        if effect := self.effect:
            rows = [[_set_text(names)] for names in effect.adjustment_sets]
            note = f"Regress {effect.target} on {effect.source} and any one set." if rows else "None."
            yield Table("Minimal adjustment sets", ["adjust for"], rows, note)
            rows = [[name, ", ".join(given)] for name, given in effect.instruments]
            yield Table("Instruments", ["instrument", "given"], rows, "" if rows else "None.", 2)

    def _independence_table(self) -> Table:
        title, header = "Independences that can be tested", ["a", "b", "given"]
        rows = [[a, b, ", ".join(given)] for a, b, given in self.independences]
        if not rows:
            return Table(title, header, [], "None. The model may have other constraints, which `dmgpy assess` tests.")
        if self.tests is None:
            return Table(title, header, rows, n_labels=3)
        tests = self.tests.sort_values("p", kind="stable")
        figures = zip(tests.index, tests["n"], tests["r"], tests["p"], tests["p_adjusted"], strict=True)
        rows = [
            rows[k] if pd.isna(n) else [*rows[k], f"{n:,}", fixed(r), f"{p:.2g}", f"{adjusted:.2g}"]
            for k, n, r, p, adjusted in figures
        ]
        n_tested, n_rejected = tests["p"].count(), (tests["p_adjusted"] < ALPHA).sum()
        note = f"The data reject {n_rejected:,} of {counted(n_tested, 'test')} at {ALPHA:.0%}, with Holm's adjustment."
        if n_tested < len(tests):
            note = sentences(note, "One with no figures has ordinal, much tied or collinear columns, or too few rows.")
        return Table(title, [*header, "n", "partial r", "p", "adjusted p"], rows, note, 3)

    def _replacement_table(self) -> Table:
        rows = [[edge, " or ".join(by)] for edge, by in self.replacements]
        note = "One at a time. No data can tell these models apart, and there may be more." if rows else "None found."
        return Table("Edges that can be replaced with no change in fit", ["edge", "by"], rows, note, 2)


def named_variables(names: Sequence[str], graph: MixedGraph) -> list[str]:
    """Each item is a name, or several with commas between."""
    items = [[item] if item in graph.index else [part.strip() for part in item.split(",")] for item in names]
    found = list(dict.fromkeys(name for item in items for name in item if name))
    for name in found:
        if name not in graph.index:
            remedy = respelling(name, graph.vertices, f"The variables are {listing(graph.vertices)}")
            raise InputError(f"{name} is not a variable of the graph", remedy)
    return found


def check_distinct(names: list[str]) -> None:
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise InputError(f"{listing(repeated)} is asked about in two roles", "Name each variable once")


def _set_text(names: Sequence[str]) -> str:
    return ", ".join(names) or "nothing"
