"""Linear equality constraints among labels, such as effects coding, solved for some labels in terms of the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.spelling import respelling
from dmgpy.syntax.statements import Constraint

MOST_LABELS = 500
_ONE = ""
_Sum = dict[str, Fraction]
"""The weight of each label, and under `_ONE` a constant."""


@dataclass(frozen=True, eq=False)
class Plane:
    """The values that some constraints allow their `labels`: `offset` + `basis` f, in the data's units, where f holds
    the values of the `free` labels. Those come first, and the `dependent` ones follow from them."""

    labels: list[str]
    offset: np.ndarray
    basis: np.ndarray

    @property
    def free(self) -> list[str]:
        return self.labels[: self.basis.shape[1]]

    @property
    def dependent(self) -> list[str]:
        return self.labels[self.basis.shape[1] :]

    def nearest(self, means: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Independent Gaussians given the constraints: f is centre + root t for a standard normal t. Returns the
        centre, the root and the squared distance of the plane from the `means`, in `sds`."""
        basis, gap = self.basis / sds[:, None], (self.offset - means) / sds
        left, singular, right = np.linalg.svd(basis * sds[: len(self.free)], full_matrices=False)
        axes, along = sds[: len(self.free), None] * right.T / singular, left.T @ gap
        return -axes @ along, axes @ right, float(((gap - left @ along) ** 2).sum())


def least_values(planes: Iterable[Plane]) -> dict[str, float]:
    """By label, the allowed values that are nearest to zero."""
    values: dict[str, float] = {}
    for plane in planes:
        centre = plane.nearest(np.zeros(len(plane.labels)), np.ones(len(plane.labels)))[0]
        values |= dict(zip(plane.labels, (plane.offset + plane.basis @ centre).tolist(), strict=True))
    return values


def solve_constraints(lines: Sequence[Constraint], parameters: Sequence[Parameter]) -> list[Plane]:
    """By Gaussian elimination, in exact fractions. A parameter that the constraints leave one value is fixed at it."""
    labelled = {p.label: p for p in reversed(parameters) if p.label}
    solved: dict[str, _Sum] = {}
    for line in lines:
        _check_labels(line, labelled, len(solved))
        rest = {_ONE: -_exact(line.value)}
        for label, weight in line.weights:
            value = labelled[label].value
            terms = solved.get(label, {label: Fraction(1)}) if value is None else {_ONE: _exact(value)}
            _add(rest, terms, _exact(weight))
        if unknown := [label for label in rest if label != _ONE]:
            pivot = max(reversed(unknown), key=lambda label: abs(rest[label]))
            divisor = -rest.pop(pivot)
            solution = {label: weight / divisor for label, weight in rest.items()}
            for earlier in solved.values():
                _add(earlier, solution, earlier.pop(pivot, Fraction(0)))
            solved[pivot] = solution
        elif rest.get(_ONE):
            fixed = [
                f"{label} at {labelled[label].value:g}"
                for label, _ in line.weights
                if labelled[label].value is not None
            ]
            cause = "this constraint contradicts the others" + (f", or the fixing of {listing(fixed)}" if fixed else "")
            raise InputError(cause, "Remove one of them", line.place)

    joined = nx.Graph((label, other) for label, terms in solved.items() for other in terms if other != _ONE)
    for parameter in parameters:
        if parameter.label in solved and parameter.label not in joined:
            parameter.value = float(solved[parameter.label].get(_ONE, 0))
    return [_plane([label for label in joined if label in part], solved) for part in nx.connected_components(joined)]


def sets_scale(lines: Iterable[Constraint], loadings: Iterable[Parameter]) -> bool:
    """Whether a constraint gives a latent its units, by setting a sum of only its loadings to other than zero."""
    labels = {loading.label for loading in loadings}
    return any(line.value and labels.issuperset(label for label, _ in line.weights) for line in lines)


def _check_labels(line: Constraint, labelled: Mapping[str, Parameter], n_solved: int) -> None:
    if max(n_solved, len(line.weights)) > MOST_LABELS:
        cause = f"there are more than {MOST_LABELS} constraints, or labels in one"
        raise InputError(cause, "Make parameters equal by giving them one label", line.place)
    for label, _ in line.weights:
        if label not in labelled:
            remedy = respelling(label, labelled, f"Label a parameter, as in `X -> Y = {label}`")
            raise InputError(f"the constraint names {label}, which is not a parameter's label", remedy, line.place)
        if (parameter := labelled[label]).kind not in ("coefficient", "intercept") and parameter.value is None:
            cause = f"{label} labels the {parameter.kind} {parameter.name}, and only coefficients and intercepts can be"
            remedy = "Make it equal to another by one label, fix it, or define the difference with `:=`"
            raise InputError(f"{cause} in a linear constraint", remedy, line.place)


def _exact(number: float) -> Fraction:
    """The fraction that was meant: 0.1 + 0.2 is then 0.3."""
    simple = Fraction(number).limit_denominator(10**9)
    return simple if abs(simple - Fraction(number)) <= 1e-14 * abs(number) else Fraction(number)


def _add(total: _Sum, terms: _Sum, factor: Fraction) -> None:
    """Add `factor` times the `terms` to `total`, in place, and keep no weight of 0."""
    if not factor:
        return
    for label, weight in terms.items():
        total[label] = total.get(label, 0) + factor * weight
        if not total[label]:
            del total[label]


def _plane(labels: list[str], solved: Mapping[str, _Sum]) -> Plane:
    free = [label for label in labels if label not in solved]
    ordered = [*free, *(label for label in labels if label in solved)]
    rows = np.array([[float(solved.get(label, {label: 1}).get(key, 0)) for key in (_ONE, *free)] for label in ordered])
    return Plane(ordered, rows[:, 0], rows[:, 1:])
