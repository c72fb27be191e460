"""The origins that centring moves, and the way from the centred variables' intercepts back to the data's."""

import numpy as np

from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import Units


class Origins:
    """Which intercepts are taken on the centred variables, and the way from those to the data's origin.

    An intercept that is 0 by default is taken on the centred data, so that shifting a column changes nothing. Its
    variable's origin is then moved, so that it is 0 in the data's units too. But that needs children whose intercepts
    can take up the move: those in `centred`, or others that move; and thresholds that are free and untied. The rest
    are `uncentred`. Where a column is at two levels, its part between takes up the move of its part within; but
    if it is ordinal, its thresholds take up the moves of both.
    """

    def __init__(self, specification: Specification, units: Units, centred: set[Parameter]) -> None:
        found = [p.target for p in specification.of_kind("intercept") if not (p.by_default or p in centred)]
        effects = {part: between for part, between in specification.decomposed if part in specification.ordinal}
        held = specification.threshold_order.constrained
        held = held | {effects[name] for name in held if name in effects}
        found += [name for name in held if specification.intercept(name).by_default]
        self.uncentred = set(found)
        within = {between: part for part, between in specification.decomposed if part not in effects}
        while found:
            name = found.pop()
            parents = set(specification.graph.directed.pred[name])
            parents |= {within[other] for other in (name, *parents) if other in within}
            for parent in parents - self.uncentred:
                if specification.intercept(parent).by_default:
                    self.uncentred.add(parent)
                    found.append(parent)
        names, self._equations = specification.variables, specification.equations
        self._moves = np.array([specification.intercept(n).by_default and n not in self.uncentred for n in names])
        self._centres = np.where(self._moves, 0.0, [units.centres[name] for name in names])
        index = specification.graph.index
        self._parts = [(index[part], index[between], units.centres[part]) for between, part in within.items()]
        self._effects = [(index[part], index[between]) for part, between in effects.items()]
        self.columns = np.concatenate([self._equations.intercepts.columns, self._equations.thresholds.columns])

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """What the intercepts and thresholds, in `columns`, exceed those of the centred variables by: c - B c and c.

        c is a variable's centre, or B c for one whose origin moves. Only the coefficients in `values` are read.
        """
        equations, edges, intercepts = self._equations, self._equations.coefficients, self._equations.intercepts
        centres = np.broadcast_to(self._centres, (len(values), len(self._centres)))
        if self._parts or (self._moves[edges.targets] & ~self._moves[edges.sources]).any():
            alone = values.copy(order="K")
            alone[:, intercepts.columns] = self._centres[intercepts.targets]
            alone[:, edges.columns[~self._moves[edges.targets]]] = 0.0
            centres = equations.mean(alone)
            if self._parts:
                moves = np.zeros_like(centres)
                for within, between, centre in self._parts:
                    moves[:, between] = centres[:, within] - centre
                alone[:, intercepts.columns] -= moves[:, intercepts.targets]
                centres = equations.mean(alone)
        offsets, is_moved = centres.T.copy(), np.asarray(centres.any(axis=0))
        for column, source, target in zip(edges.columns, edges.sources, edges.targets, strict=True):
            if is_moved[source]:
                offsets[target] -= values[:, column] * centres[:, source]
        of_thresholds = centres.T[equations.thresholds.targets]
        for within, between in self._effects:
            of_thresholds[equations.thresholds.targets == within] += centres[:, between]
        return np.vstack([offsets[intercepts.targets], of_thresholds]).T
