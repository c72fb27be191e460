"""From the kernels' records, in standard units, to draws in the data's."""

import numpy as np

from dmgpy.mixed.model.priors import movable
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.signs import mirrors


class Readout:
    """Call it on records to get a row of `Specification.columns` for each."""

    def __init__(self, target: Target) -> None:
        specification, layout = target.specification, target.layout
        parameters = specification.parameters
        self._specification, self._equations, self._mirrors = specification, specification.equations, mirrors(target)
        self._owners = self._equations.thresholds.targets
        self.width = layout.n_slots + len(self._owners)

        leader = {parameter: tie[0] for tie in specification.ties() for parameter in tie}
        column = {parameter: k for k, parameter in enumerate(parameters)}
        self._slots = np.array(
            [*(layout.slot[p] for p in parameters if p in layout.slot), *range(layout.n_slots, self.width)]
        )
        self._units = np.array([*(target.unit[p] for p in parameters if p in layout.slot), *[1.0] * len(self._owners)])
        self._fixed = {column[p]: p.value for p in parameters if p.value is not None}
        self._equal = {column[p]: column[leader[p]] for p in parameters if leader[p] is not p}
        self._centres = np.array([target.prior.centres[name] for name in specification.variables])
        self._intercepts = np.array([column[specification.intercept(name)] for name in specification.variables])
        self._movable, edges = movable(specification, target.prior), self._equations.coefficients
        self._moves = bool((self._movable[edges.targets] & ~self._movable[edges.sources]).any())

    def __call__(self, records: np.ndarray) -> np.ndarray:
        values = records[:, self._slots]
        values *= self._units
        edges = self._equations.coefficients
        values[:, self._intercepts] += self._centres
        for column, source, target in zip(edges.columns, edges.sources, edges.targets, strict=True):
            if self._centres[source]:
                values[:, self._intercepts[target]] -= values[:, column] * self._centres[source]
        if self._moves:
            self._move_origins(values)
        for mirror in self._mirrors:
            mirror.align(values)
        values[:, list(self._fixed)] = list(self._fixed.values())
        values[:, list(self._equal)] = values[:, list(self._equal.values())]
        return self._specification.with_definitions(values)

    def _move_origins(self, values: np.ndarray) -> None:
        """Shift each latent or ordinal variable by d, so that its intercept is 0 in the data's units.

        d is its mean in the model with every other variable at 0. Its children's intercepts and its thresholds follow.
        """
        edges, alone = self._equations.coefficients, values.copy()
        alone[:, self._intercepts[~self._movable]] = 0.0
        alone[:, edges.columns[~self._movable[edges.targets]]] = 0.0
        shift = self._equations.mean(alone)
        for column, source, target in zip(edges.columns, edges.sources, edges.targets, strict=True):
            values[:, self._intercepts[target]] += values[:, column] * shift[:, source]
        values[:, values.shape[1] - len(self._owners) :] -= shift[:, self._owners]
