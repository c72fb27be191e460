"""The quantities in a draw: their names, their columns in a log, and their values about the data's origin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmgpy.chain.matrices import pairs, vech
from dmgpy.syntax.statements import INTERCEPT


def predictor_names(predictors: list[str], intercept: bool) -> list[str]:
    """The names of X's columns. An intercept comes first."""
    return [INTERCEPT, *predictors] if intercept else list(predictors)


def design_matrix(x: np.ndarray, origin: np.ndarray, intercept: bool) -> np.ndarray:
    """X about this origin, after a column of ones if there is an intercept."""
    return np.hstack([np.ones((len(x), 1)), x - origin]) if intercept else x - origin


def centred(x: np.ndarray, y: np.ndarray, intercept: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X and Y as they are fitted, and then their origins: the means if there is an intercept, and else 0."""
    if not intercept:
        return x, y, np.zeros(x.shape[1]), np.zeros(y.shape[1])
    x_origin, y_origin = (values[0] + (values - values[0]).mean(axis=0) for values in (x, y))  # exact if constant
    return design_matrix(x, x_origin, intercept), y - y_origin, np.append(0.0, x_origin), y_origin


def effect_names(predictors: list[str], responses: list[str]) -> list[str]:
    """The direct effects' names, in the order of vec B."""
    return [f"{x} -> {y}" for y in responses for x in predictors]


def precision_names(responses: list[str]) -> list[str]:
    """The precision entries' names, in the order of vech Omega."""
    return [f"{responses[i]} -- {responses[j]}" for i, j in zip(*pairs(len(responses)), strict=True)]


@dataclass(frozen=True)
class Parameters:
    """With an intercept, which is the first predictor, the model is fitted to X - `x_origin` and Y - `y_origin`."""

    predictors: list[str]
    responses: list[str]
    x_origin: np.ndarray
    y_origin: np.ndarray

    @property
    def intercept(self) -> bool:
        return self.predictors[0] == INTERCEPT

    @cached_property
    def terms(self) -> dict[str, tuple[str, str, str]]:
        """Each name's (left, letter, right): P precision, R partial correlation, D direct and M marginal effect."""
        k, y = len(self.responses), self.responses
        entries = [(y[i], y[j]) for i, j in zip(*pairs(k), strict=True)]
        effects = [(x, response) for response in y for x in self.predictors]
        return {
            **{f"{a} -- {b}": (a, "P", b) for a, b in entries},
            **{f"{a} -- {b} (partial)": (a, "R", b) for a, b in entries if a != b},
            **{f"{a} -> {b}": (a, "D", b) for a, b in effects},
            **{f"{a} -> {b} (marginal)": (a, "M", b) for a, b in effects},
        }

    @property
    def names(self) -> list[str]:
        return list(self.terms)

    @property
    def variables(self) -> list[str]:
        return [name for name in self.predictors if name != INTERCEPT] + self.responses

    @property
    def columns(self) -> list[str]:
        """The names in a log, such as 4.P.5, with `variables` numbered from 1. An intercept has no number: .D.4."""
        numbers = {INTERCEPT: ""} | {name: str(number) for number, name in enumerate(self.variables, 1)}
        return [f"{numbers[left]}.{letter}.{numbers[right]}" for left, letter, right in self.terms.values()]

    def restore(self, omega: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Direct and marginal effects about the data's origin, for one draw or a stack of them."""
        direct, marginal = effects.copy(), np.linalg.solve(omega, effects.mT).mT
        if self.intercept:
            direct[..., 0, :] += self.y_origin @ omega - self.x_origin @ direct
            marginal[..., 0, :] += self.y_origin - self.x_origin @ marginal
        return direct, marginal

    def rows(self, omegas: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """A row for each draw, in the order of `names`."""
        i, j = pairs(len(self.responses))
        entries, roots = vech(omegas), np.sqrt(omegas.diagonal(axis1=1, axis2=2))
        partial = -(entries / roots[:, i] / roots[:, j])[:, i != j]
        return np.hstack(
            [entries, partial, *(part.mT.reshape(len(omegas), -1) for part in self.restore(omegas, effects))]
        )
