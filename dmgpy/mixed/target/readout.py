"""Between the kernels' records, in standard units, and the user's draws, in the data's."""

import numpy as np

from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.signs import mirrors


class Readout:
    """Call it on records to get a row of `Specification.columns` for each."""

    def __init__(self, target: Target) -> None:
        specification, slot = target.specification, target.layout.slot
        self._basis, self._origins, self.mirrors = target.prior.basis, target.prior.origins, mirrors(target)
        position, order, n_slots = specification.position, specification.threshold_order, target.layout.n_slots
        thresholds = {threshold: n_slots + number for threshold, number in order.number.items()}
        self.width = n_slots + len(order.distinct)
        self._columns = np.array([position[p] for p in (*slot, *thresholds)], dtype=int)
        self._slots, self._units = np.zeros(len(position), dtype=int), np.zeros(len(position))
        """By column. A variable that the target takes as given has no slot, and the unit 0."""
        self._slots[self._columns] = [*slot.values(), *thresholds.values()]
        self._units[self._columns] = [*target.unit.values(), *np.ones(len(thresholds))]
        written = self._basis.written
        self._fixed = {k: p.value for p, k in written.position.items() if p.value is not None}
        self._equal = {
            written.position[p]: written.position[first] for first, *others in written.ties() for p in others
        }

    def __call__(self, records: np.ndarray) -> np.ndarray:
        return self._basis.written.with_definitions(self.parameters(records))

    def parameters(self, records: np.ndarray) -> np.ndarray:
        """The draws without the definitions. Those of variables that the target takes as given mean nothing."""
        if not self.width:
            return np.zeros((len(records), len(self._slots)))
        values = records.T[self._slots].T  # by columns, on which all the work is
        values *= self._units
        values[:, self._origins.columns] += self._origins.offsets(values)
        for mirror in self.mirrors:
            mirror.align(values)
        values = self._basis.to_written(values)
        values[:, list(self._fixed)] = list(self._fixed.values())
        values[:, list(self._equal)] = values[:, list(self._equal.values())]
        return values

    def records(self, values: np.ndarray) -> np.ndarray:
        """The inverse."""
        values, records = self._basis.from_written(values), np.zeros((len(values), self.width))
        values[:, self._origins.columns] -= self._origins.offsets(values)
        records[:, self._slots[self._columns]] = values[:, self._columns] / self._units[self._columns]
        return records
