"""Which parameters the data can determine."""

from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.definitions import evaluate
from dmgpy.mixed.implied import Equations
from dmgpy.mixed.specification import Parameter, Specification


@dataclass(frozen=True)
class Tangents:
    """How the observed moments change with each parameter k, a column of each array:
    d Sigma = u_k v_k' + v_k u_k' and d mean = w_k."""

    u: np.ndarray
    v: np.ndarray
    w: np.ndarray

    def information(self, precision: np.ndarray) -> np.ndarray:
        """One row's Fisher information, tr(P dSigma P dSigma') / 2 + dmean P dmean', for P the inverse of Sigma."""
        pu, pv = precision @ self.u, precision @ self.v
        crossed = self.u.T @ pv
        return (self.u.T @ pu) * (self.v.T @ pv) + crossed * crossed.T + self.w.T @ precision @ self.w


def tangents(equations: Equations, values: np.ndarray) -> Tangents:
    """At one draw. With F_i the effects of variable i on the observed ones, j -> i has (F_i, Cov(observed, j),
    F_i mean_j), i <-> j has (F_i, F_j, 0), halved for a variance, and an intercept has (0, 0, F_i)."""
    p, draw = equations.n_observed, values[None]
    effects, covariance = equations.total_effects(draw)[0, :p], equations.covariance(draw)[0, :p]
    coefficients, intercepts, errors = equations.coefficients, equations.intercepts, equations.errors
    u, v, w = np.zeros((3, p, len(values)))
    u[:, coefficients.columns] = effects[:, coefficients.targets]
    v[:, coefficients.columns] = covariance[:, coefficients.sources]
    w[:, coefficients.columns] = effects[:, coefficients.targets] * equations.mean(draw)[0, coefficients.sources]
    u[:, errors.columns] = effects[:, errors.targets]
    v[:, errors.columns] = effects[:, errors.sources] * np.where(errors.sources == errors.targets, 0.5, 1.0)
    w[:, intercepts.columns] = effects[:, intercepts.targets]
    return Tangents(u, v, w)


def unidentified(specification: Specification) -> list[str]:
    """The parameters and definitions that change along a null vector of the Jacobian of (mean, Sigma), at random
    values. "Y | t" stands for all of Y's thresholds. An ordinal variable's mean and scale are not observed.
    """
    graph = specification.graph
    bows = any(graph.bidirected.has_edge(*edge) for edge in graph.directed.edges)
    if not (specification.latent or bows or graph.directed_cycle() or specification.ordinal):
        return []  # Brito and Pearl (2002)
    equations, groups = Equations(specification), specification.free_groups()
    values = _generic_values(specification)
    column = {parameter: k for k, parameter in enumerate(specification.parameters)}
    own, p = tangents(equations, values), equations.n_observed
    covariance = equations.covariance(values[None])[0, :p, :p]
    unit = np.eye(p)[:, [graph.index[name] for name in specification.ordinal]]
    free = [column[parameter] for group in groups for parameter in group]
    every = Tangents(
        np.hstack([own.u[:, free], unit, 0 * unit]),
        np.hstack([own.v[:, free], covariance @ unit, 0 * unit]),
        np.hstack([own.w[:, free], 0 * unit, unit]),
    )
    firsts = np.cumsum([0, *map(len, groups), *[1] * (2 * unit.shape[1])])[:-1]
    if not len(firsts):
        return []
    gram = every.information(np.diag(1 / covariance.diagonal()))
    gram = np.add.reduceat(np.add.reduceat(gram, firsts, axis=0), firsts, axis=1)
    size = np.sqrt(gram.diagonal()).clip(1e-100)
    eigenvalues, vectors = np.linalg.eigh(gram / size / size[:, None])
    null = vectors[:, eigenvalues < 1e-12 * max(eigenvalues[-1], 1)]
    loose = np.linalg.norm(null, axis=1) > 1e-5
    found = {parameter for group, is_loose in zip(groups, loose, strict=False) if is_loose for parameter in group}
    names = [parameter.name for parameter in specification.parameters if parameter in found]
    lost = loose[len(groups) :].reshape(2, -1).any(axis=0)
    names += [f"{name} | t" for name, is_loose in zip(specification.ordinal, lost, strict=True) if is_loose]

    # A definition may be determined though its parts are not: compare its values a little way along each null vector.
    steps = null / size[:, None]
    steps = 1e-6 * np.hstack([np.zeros((len(steps), 1)), steps / np.linalg.norm(steps, axis=0)])
    labelled = {p.label: np.full(steps.shape[1], values[column[p]]) for p in specification.parameters if p.label}
    labelled |= {g[0].label: labelled[g[0].label] + steps[k] for k, g in enumerate(groups) if g[0].label}
    for name, moved in evaluate(specification.definitions, labelled).items():
        names += [name] * bool(np.ptp(moved) > 1e-9 * np.abs(moved).max())
    return names


def _generic_values(specification: Specification) -> np.ndarray:
    """Random values of modest size, the same in every run. Fixed ones keep theirs, except that a fixed variance or
    intercept only sets a unit, and so is made modest too."""
    rng, graph = np.random.default_rng(0), specification.graph
    values: dict[Parameter, float] = {}
    for first, *others in specification.groups():
        neighbours = {
            "coefficient": len(graph.directed.pred[first.target]),
            "covariance": max(len(graph.bidirected[end]) for end in (first.target, first.source) if end in graph.index),
        }
        value = rng.uniform(0.5, 0.9) / neighbours.get(first.kind, 0.7)
        if first.value is not None and (first.kind == "coefficient" or not first.value):
            value = first.value
        values |= dict.fromkeys([first, *others], value)
    return np.array([values[parameter] for parameter in specification.parameters])
