"""The loadings, intercepts and thresholds that differ, and the latent means, from a step's draws.

All are in units of a variable's standard deviation, pooled within the groups.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import ndtri

from dmgpy.mixed.analysis.summaries import describe
from dmgpy.mixed.invariance.selection import Linearization, find_differences
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.roles import loadings_of
from dmgpy.mixed.posterior import Posterior

COLUMNS = ["kind", "probability", "probability_mcse", "highest", "lowest", "difference", "mcse", "lower", "upper"]
Row = tuple[str, dict[str, Any]]


class Measurement:
    """A posterior's measurement model. A set of corresponding parameters has one for each group or occasion, and those
    that the user frees are `exempt`."""

    def __init__(self, posterior: Posterior, exempt: set[Parameter], level: float) -> None:
        self._posterior, self._level = posterior, level
        self._specification = specification = posterior.problem.specification
        self._sets = {members[0]: members for members in specification.corresponding()}
        self._exempt, self._loadings = exempt, loadings_of(specification)
        self._rows = {
            observations.block.name: observations.moments.n for observations in posterior.problem.observations
        }
        latent = set(specification.latent)
        self.latents = [names for names in specification.counterparts.values() if names[0] in latent]
        """Each latent's names in the groups."""

    def indicators(self, latents: list[str]) -> list[list[Parameter]]:
        """The sets of loadings that a latent has in every group."""
        edges = (
            edge for edge in self._specification.loadings(latents[0]) if edge in self._loadings and edge.value != 0
        )
        return [self._sets[edge] for edge in edges if len(self._sets.get(edge, ())) == len(latents)]

    def loadings(self) -> Iterator[Row]:
        """On the standardised latent, a group's loadings are a multiple of the others', where none differs."""
        for latents in self.latents:
            sets = self.indicators(latents)
            if sum(members[0].value is not None for members in sets) > 1:  # as for a growth factor
                continue
            sets = [members for members in sets if self._may_differ(members)]
            if len(sets) > 1:
                values = self._values(sets) * self._scales(latents)[:, :, None] / self._units(sets)
                axis = np.linalg.svd(values[:: len(values) // 50 + 1].reshape(-1, len(sets)), full_matrices=False)[2][0]
                values *= np.where(values @ axis * axis.sum() < 0, -1.0, 1.0)[:, :, None]
                yield from self._findings("loading", sets, latents, _multiples(values), 1)

    def intercepts(self) -> Iterator[Row]:
        """Where none differs, the indicators' means differ between groups by the loadings times the latents'."""
        specification, edges = self._specification, {}
        for latents in self.latents:
            for members in self.indicators(latents):
                item = self._sets.get(specification.intercept(members[0].target), [])
                if members[0].target in specification.observed and self._are_free(item) and self._may_differ(item):
                    edges[latents[0], item[0]] = members
        for part in nx.connected_components(nx.Graph(list(edges))):
            latents_here = [names for names in self.latents if names[0] in part]
            sets = [self._sets[item] for item in dict.fromkeys(item for _, item in edges) if item in part]
            if len(sets) > len(latents_here):
                slopes = np.zeros((*self._values(sets).shape, len(latents_here)))
                for i, j in np.ndindex(len(sets), len(latents_here)):
                    if members := edges.get((latents_here[j][0], sets[i][0]), []):
                        slopes[:, :, i, j] = self._values([members])[:, :, 0]
                means, units = np.stack([self._means(names) for names in latents_here], axis=2), self._units(sets)
                linearize = _shifted((self._values(sets) - self._origins(sets)) / units, slopes / units[:, None], means)
                yield from self._findings("intercept", sets, latents_here[0], linearize, len(latents_here))

    def thresholds(self) -> Iterator[Row]:
        """Where none differs, a group's thresholds of one item are a linear function of the others'."""
        specification = self._specification
        for names in specification.counterparts.values():
            sets = [self._sets.get(p, []) for p in specification.threshold_order.by_variable.get(names[0], [])]
            sets = [members for members in sets if len(members) == len(names) and self._may_differ(members)]
            if len(sets) > 2:
                values = (self._values(sets) - self._means(names)[:, :, None]) / self._scales(names)[:, :, None]
                yield from self._findings("threshold", sets, names, _linear_functions(values), 2)

    def latent_means(self) -> pd.DataFrame:
        """Each later group's mean less the first's, over the pooled standard deviation: Cohen's d."""
        specification, rows, index = self._specification, [], []
        for names in (names for names in self.latents if self.means_are_free(names)):
            means, sign = self._means(names), np.sign(self._scales(names)[:, :1])
            rows.append(pd.DataFrame(describe((means[:, 1:] - means[:, :1]) * sign / self._pooled(names), self._level)))
            index += [(specification.written_name(names[0]), label) for label in self.labels(names)[1:]]
        table = pd.concat(rows) if rows else pd.DataFrame(columns=["mean", "mcse", "sd", "lower", "upper"])
        return table.set_axis(pd.MultiIndex.from_tuples(index, names=["latent", "group"]))

    def means_are_free(self, latents: list[str]) -> bool:
        """Whether the model lets the latent's mean differ between the groups."""
        return any(self._specification.intercept(name).value is None for name in latents)

    def labels(self, names: list[str]) -> list[str]:
        """What tells counterparts apart: their groups, or else their names."""
        return [self._specification.block_of(name) or name for name in names]

    def _are_free(self, members: list[Parameter]) -> bool:
        """The first group's may be fixed, as an ordinal item's intercept is."""
        return len(members) > 1 and all(parameter.value is None for parameter in members[1:])

    def _may_differ(self, members: list[Parameter]) -> bool:
        return self._exempt.isdisjoint(members) and not any(parameter.label for parameter in members)

    def _findings(
        self, kind: str, sets: list[list[Parameter]], names: list[str], linearize: Linearization, width: int
    ) -> Iterator[Row]:
        labels, z = self.labels(names), ndtri((1 + self._level) / 2)
        findings = find_differences(linearize, len(names), width, independent=bool(self._specification.group))
        for members, found in zip(sets, findings, strict=True):
            row = {
                "kind": kind,
                "probability": found.probability,
                "probability_mcse": found.probability_mcse,
                "highest": labels[found.highest],
                "lowest": labels[found.lowest],
                "difference": found.difference,
                "mcse": found.difference_mcse,
                "lower": found.difference - z * found.sd,
                "upper": found.difference + z * found.sd,
            }
            yield members[0].written_name, row

    def _values(self, sets: Sequence[Sequence[Parameter]]) -> np.ndarray:
        """By draw, group and set."""
        return self._posterior.values[:, np.array([[self._specification.position[p] for p in s] for s in sets]).T]

    def _scales(self, names: list[str]) -> np.ndarray:
        return self._posterior.scales[:, [self._specification.graph.index[name] for name in names]]

    def _means(self, names: list[str]) -> np.ndarray:
        """The implied means, by draw and group."""
        blocks = {block.name: block for block in self._specification.blocks}
        homes = ((name, blocks[self._specification.block_of(name)]) for name in names)
        means = [block.equations.mean(self._posterior.values)[:, block.graph.index[name]] for name, block in homes]
        return np.column_stack(means)

    def _pooled(self, names: list[str]) -> np.ndarray:
        """The standard deviation within the groups, as a column by draw."""
        weights = [self._rows[self._specification.block_of(name)] for name in names]
        return np.sqrt(np.average(self._scales(names) ** 2, axis=1, weights=weights))[:, None]

    def _origins(self, sets: list[list[Parameter]]) -> np.ndarray:
        """For sets of intercepts, by draw: an ordinal item's mean threshold, or else 0. Measured from that, the first
        group's intercept is as uncertain as the others', and independent of them."""
        origins = np.zeros((len(self._posterior.values), 1, len(sets)))
        for k, members in enumerate(sets):
            if thresholds := self._specification.threshold_order.by_variable.get(members[0].target):
                origins[:, :, k] = self._values([thresholds]).mean(axis=1)
        return origins

    def _units(self, sets: list[list[Parameter]]) -> np.ndarray:
        """Of each set's variable."""
        return np.array([np.median(self._pooled([parameter.target for parameter in members])) for members in sets])


def _multiples(values: np.ndarray) -> Linearization:
    """c is the log of each group's multiple, beyond that of the length of its values."""
    lengths = np.log(np.linalg.norm(values.mean(axis=0), axis=1, keepdims=True))

    def linearize(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = lengths + shifts
        rescaled = values / np.exp(logs - logs.mean())
        return rescaled, np.tile(rescaled.mean(axis=(0, 1))[:, None], (len(shifts), 1, 1))

    return linearize


def _shifted(intercepts: np.ndarray, slopes: np.ndarray, means: np.ndarray) -> Linearization:
    """c is the latents' means, beyond the first group's."""

    def linearize(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return intercepts + np.einsum("dgij,dgj->dgi", slopes, means - shifts), slopes.mean(axis=0)

    return linearize


def _linear_functions(values: np.ndarray) -> Linearization:
    """c is each group's shift, and the log of its multiple."""

    def linearize(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = values / np.exp(shifts[:, 1:]) - shifts[:, :1]
        levels = moved.mean(axis=(0, 1)) + shifts[:, :1]
        return moved, np.stack([np.ones_like(levels), levels], axis=2)

    return linearize
