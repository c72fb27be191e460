"""Conditional effects: simple slopes, the index of moderated mediation and Johnson-Neyman regions, draw by draw."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.errors import InputError
from dmgpy.mixed.analysis.moderators import Moderator, Point
from dmgpy.mixed.analysis.paths import Pair, Paths
from dmgpy.mixed.analysis.summaries import ROBUST, Estimates
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.sampling.estimates import evenly_spaced
from dmgpy.tables import Table, bounds_header, error_text, number, with_mcse

GRID, MOST_POINTS = 41, 500
_MOST_CELLS = 20_000_000
KEYS, FIGURES = ["source", "target", "effect"], ["mean", "mcse", "sd", "lower", "upper", *ROBUST]
Effect = tuple[str, str, str]


@dataclass(frozen=True)
class Moderation:
    """Each table has the columns source, target and effect. Factors that a row does not name are at their means.

    Attributes
    ----------
    conditional : DataFrame
        Each effect `at` the values of the moderators that it depends on.
    indices : DataFrame
        An effect's `change` for each unit of a moderator in which it is linear, or from one level to another. For an
        indirect effect, that is the index of moderated mediation.
    regions : DataFrame
        The stretches of a moderator's range, from `start` to `end`, in which the effect's interval is "positive",
        "negative" or "holds 0".
    curves : DataFrame
        Each effect at evenly spaced values of a moderator, or at its levels, for plots.
    """

    conditional: pd.DataFrame
    indices: pd.DataFrame
    regions: pd.DataFrame
    curves: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        tables = {"conditional": self.conditional, "indices": self.indices, "johnson_neyman": self.regions}
        return {key: table.to_dict("records") for key, table in tables.items()}

    def tables(self, level: float, has_draws: bool, sd: str = "sd") -> list[Table]:
        """`sd` is the column that shows the spread."""

        def figures(row: dict[str, Any]) -> list[str]:
            mean, *spread = (number(row[key], row["sd"]) for key in ("mean", sd, "lower", "upper"))
            return [mean, error_text(row["mcse"]), *spread] if has_draws else [mean, *spread]

        def stretch(row: dict[str, Any]) -> list[str]:
            ends = (with_mcse(number(row[end]), row[f"{end}_mcse"], ".1g") for end in ("start", "end"))
            return [row["moderator"], row["interval"], *ends]

        header = ["mean", "MC error", sd.replace("_", " ")] if has_draws else ["estimate", "se"]
        header += bounds_header(level)
        conditional = _rows(self.conditional, lambda row: [row["at"], *figures(row)])
        indices = _rows(self.indices, lambda row: [row["change"], *figures(row)])
        note = "The change in an indirect effect is its index of moderated mediation."
        n_moderated, n_linear = (
            len(part.drop_duplicates([*KEYS, "moderator"])) for part in (self.curves, self.indices)
        )
        curved = ""
        if n_moderated > n_linear:
            curved = "An effect that is not linear in a moderator has no single change, or index, for it."
        is_mediated = not self.indices["effect"].isin(["direct", "total"]).all()
        regions = f"Johnson-Neyman regions of the {100 * level:g}% intervals, within the data's range"
        tables = [
            Table("Conditional effects", ["", "", "at", *header], conditional, curved, 3),
            Table("Changes in the effects", ["", "", "", *header], indices, note if is_mediated else "", 3),
            Table(regions, ["", "", "moderator", "interval", "from", "to"], _rows(self.regions, stretch), "", 4),
        ]
        return [table for table in tables if table.rows]


def _rows(table: pd.DataFrame, cells: Callable[[Any], list[str]]) -> list[list[str]]:
    """With a pair and a kind of effect named only where they change."""
    rows, last = [], ("", "")
    for row in table.to_dict("records"):
        pair, kind = f"{row['source']} on {row['target']}", row["effect"]
        rows.append(["" if pair == last[0] else pair, "" if (pair, kind) == last else kind, *cells(row)])
        last = pair, kind
    return rows


class ConditionalEffects:
    """The effects of some `pairs` by draw, as functions of the moderators. Other factors stay at their `means`."""

    def __init__(
        self, estimates: Estimates, values: np.ndarray, paths: Paths, pairs: list[Pair], by_path: bool, means: Point
    ) -> None:
        self._estimates, self._paths, self._pairs, self._by_path, self._means = estimates, paths, pairs, by_path, means
        self._values = values

    def summarize(self, moderators: list[Moderator]) -> Moderation:
        depends: dict[Effect, list[Moderator]] = {effect: [] for effect in self._at({})}
        indices: list[tuple] = []
        regions: list[tuple] = []
        curves: list[tuple] = []
        for moderator in moderators:
            effects = self._moved_by(moderator)
            for effect in effects:
                depends[effect].append(moderator)
            if effects:
                indices += self._changes(moderator, effects)
                for effect, curve, draws in self._curves(moderator, effects):
                    curves += [(*effect, moderator.variable, *row) for row in curve.itertuples(index=False)]
                    if moderator.span:
                        regions += [(*effect, moderator.variable, *row) for row in self._regions(curve, draws)]

        def table(rows: list[tuple], *columns: str) -> pd.DataFrame:
            order = {effect: k for k, effect in enumerate(depends)}
            return pd.DataFrame(sorted(rows, key=lambda row: order[row[:3]]), columns=[*KEYS, *columns])

        return Moderation(
            table(list(self._conditional(depends)), "at", "values", *FIGURES),
            table(indices, "moderator", "change", *FIGURES),
            table(regions, "moderator", "interval", "start", "end", "start_mcse", "end_mcse"),
            table(curves, "moderator", "value", *FIGURES),
        )

    def _at(self, point: Point, values: np.ndarray | None = None) -> dict[Effect, np.ndarray]:
        """From the draws in use, or these `values`. A pair's only indirect path would repeat its indirect effect."""
        slopes = self._paths.slopes(self._values if values is None else values, self._means | point)
        found: dict[Effect, np.ndarray] = {}
        for pair, (kinds, paths) in zip(
            self._pairs, self._paths.parts(slopes, self._pairs, self._by_path), strict=True
        ):
            found |= {
                (*pair, kind): draws.copy() for kind, draws in kinds.items() if kind not in paths or len(paths) > 1
            }
        return found

    def _describe(self, draws: list[np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame(self._estimates.describe(np.array(draws).T, robust=True))[FIGURES]

    def _moved_by(self, moderator: Moderator) -> list[Effect]:
        """Tried away from the means, where a product of centred factors would hide its dependence on each. The steps
        differ, and have a pi in them, so that no terms cancel by design."""
        blocks = self._estimates.problem.observations
        sd = {name: sd for block in blocks for name, sd in zip(block.block.observed, block.moments.sd, strict=True)}
        start = {name: mean + sd[name] / (k + math.pi) for k, (name, mean) in enumerate(self._means.items())}
        moved = {name: start[name] + sd[name] * (k + 1) for k, name in enumerate(moderator.columns) if name in start}
        before, after = self._at(start), self._at(start | moved)
        return [effect for effect in before if _differ(before[effect], after[effect])]

    def _conditional(self, depends: dict[Effect, list[Moderator]]) -> Iterator[tuple]:
        by_moderators: dict[tuple[str, ...], list[Effect]] = {}
        for effect in filter(depends.get, depends):
            by_moderators.setdefault(tuple(moderator.variable for moderator in depends[effect]), []).append(effect)
        for effects in by_moderators.values():
            moderators = depends[effects[0]]
            if (count := math.prod(len(moderator.points) for moderator in moderators)) > MOST_POINTS:
                cause = f"the moderators' values have {count:,} combinations, and the limit is {MOST_POINTS}"
                raise InputError(cause, "Choose fewer with --at (in Python, at=)")
            for labels in product(*(moderator.points for moderator in moderators)):
                chosen = list(zip(moderators, labels, strict=True))
                point = {name: x for moderator, label in chosen for name, x in moderator.points[label].items()}
                at, found = ", ".join(f"{moderator.name} = {label}" for moderator, label in chosen), self._at(point)
                values = {m.name: point.get(m.variable, label) for m, label in chosen}
                for effect, row in zip(effects, self._describe([found[e] for e in effects]).to_numpy(), strict=True):
                    yield *effect, at, values, *row

    def _changes(self, moderator: Moderator, effects: list[Effect]) -> Iterator[tuple]:
        changes: dict[tuple[Effect, str], np.ndarray] = {}
        if moderator.span:
            low, high = moderator.span
            start, middle, end = (self._at({moderator.variable: x}) for x in (low, low + (high - low) / math.pi, high))
            for effect in effects:
                rise = end[effect] - start[effect]
                if not _differ(start[effect] + rise / math.pi, middle[effect]):
                    changes[effect, f"per unit of {moderator.name}"] = rise / (high - low)
        else:
            (first, start), *others = ((label, self._at(point)) for label, point in moderator.points.items())
            for effect, (label, end) in product(effects, others):
                changes[effect, f"{moderator.name} = {label} less {first}"] = end[effect] - start[effect]
        if changes:
            for (effect, change), row in zip(changes, self._describe([*changes.values()]).to_numpy(), strict=True):
                yield *effect, moderator.variable, change, *row

    def _curves(
        self, moderator: Moderator, effects: list[Effect]
    ) -> Iterator[tuple[Effect, pd.DataFrame, list[np.ndarray]]]:
        points: dict[Any, Point] = moderator.points
        if moderator.span:
            points = {x: {moderator.variable: x} for x in np.linspace(*moderator.span, GRID).tolist()}
        cells = 3 * len(self._pairs) * len(points) * len(self._values)
        step = 1 if self._estimates.maximum else math.ceil(cells / _MOST_CELLS)
        values = evenly_spaced(self._estimates.values, math.ceil(len(self._values) / step))
        found = [self._at(point, values) for point in points.values()]
        for effect in effects:
            draws = [at_point[effect] for at_point in found]
            curve = self._describe(draws)
            curve.insert(0, "value", list(points))
            yield effect, curve, draws

    def _regions(self, curve: pd.DataFrame, draws: list[np.ndarray]) -> Iterator[tuple]:
        """A boundary is where an end of the interval crosses 0. Its Monte Carlo error is that end's, over its slope."""
        x, level = curve["value"].to_numpy(), self._estimates.level
        boundaries = [(x[0], math.nan), (x[-1], math.nan)]
        for end, probability in (("lower", (1 - level) / 2), ("upper", (1 + level) / 2)):
            y = curve[end].to_numpy()
            for k in np.flatnonzero((y[:-1] > 0) != (y[1:] > 0)):
                slope, error = (y[k + 1] - y[k]) / (x[k + 1] - x[k]), math.nan
                if not self._estimates.maximum:
                    error = float(batch_error(np.array([np.quantile(b, probability) for b in batches_of(draws[k])])))
                boundaries.append((x[k] - y[k] / slope, error / abs(slope)))
        for (start, start_error), (stop, stop_error) in pairwise(sorted(boundaries)):
            lower, upper = (np.interp((start + stop) / 2, x, curve[end]) for end in ("lower", "upper"))
            interval = "positive" if lower > 0 else "negative" if upper < 0 else "holds 0"
            yield interval, start, stop, start_error, stop_error


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.abs(first - second).max() > 1e-8 * np.abs([first, second]).max())
