"""Many covariates that all correlate: a district that is sampled apart from the rest of the model.

With complete data, the posterior of an observed district with no parents is independent of all else. If it is also
saturated, V can be drawn outright, where the Hamiltonian move would carry a coordinate for each pair.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.kernels.saturated import INVERSE, Saturated, sweep_saturated
from dmgpy.mixed.mcmc.sampler import MixedSampler, State
from dmgpy.mixed.model.priors import District
from dmgpy.mixed.problem import Problem
from dmgpy.syntax.statements import BIDIRECTED

LEAST_APART = 8
"""A smaller district costs the Hamiltonian move too little to repay compiling another kernel."""
WARM_UP_STEPS = 100


def sampler_for(problem: Problem, alone: bool) -> MixedSampler:
    apart = [own for own in problem.prior.districts if len(own.vertices) >= LEAST_APART and _is_apart(problem, own)]
    return SplitSampler(problem, apart, alone) if apart else MixedSampler(problem, alone)


@dataclass
class DistrictChain:
    """It has its own generator, so that the draws do not depend on how steps are batched."""

    state: np.ndarray
    rng: np.random.Generator


class DistrictSampler:
    """Its draws are of the problem's `columns`, in the data's units."""

    def __init__(self, problem: Problem, district: District) -> None:
        specification, sample, names = problem.specification, problem.moments[0], district.vertices
        rows, (i, j) = [specification.graph.index[name] for name in names], np.tril_indices(len(names))
        unit = sample.sd[rows]
        mean, variance = _intercept_priors(problem, names)
        scale = (sample.n - 1) * sample.correlation[np.ix_(rows, rows)] + np.nan_to_num(district.u) / np.outer(
            unit, unit
        )
        self.district = Saturated(
            float(sample.n),
            district.a - 1.0 - len(names),
            scale,
            np.where(np.isnan(district.u.diagonal()), ([problem.prior.scales[name] for name in names] / unit) ** 2, 0),
            (mean - sample.mean[rows]) / unit,
            unit**2 / variance,
        )
        column = {parameter: k for k, parameter in enumerate(specification.parameters)}
        entries = [specification.find(names[a], BIDIRECTED, names[b]) for a, b in zip(i, j, strict=True)]
        self.columns = [column[own] for own in (*map(specification.intercept, names), *entries) if own]
        self._units, self._mean = np.append(unit, unit[i] * unit[j]), sample.mean[rows]

    def start(self, rng: np.random.Generator) -> DistrictChain:
        """From a dispersed Omega, and intercepts so remote that the first proposal is accepted."""
        size = len(self._mean)
        state = np.concatenate([np.full(len(self.columns), np.inf), np.exp(rng.standard_normal(size))])
        return DistrictChain(state, rng.spawn(1)[0])

    def advance(self, chain: DistrictChain, n_draws: int, step: int) -> np.ndarray:
        size, records = len(self._mean), np.empty((n_draws, len(self.columns)))
        sweep_saturated(self.district, chain.state, np.empty((INVERSE + 2, size, size)), chain.rng, step, records)
        records *= self._units
        records[:, :size] += self._mean
        return records


class SplitSampler(MixedSampler):
    """The Hamiltonian move works on the model without the districts' edges, and their own draws overwrite its."""

    def __init__(self, problem: Problem, districts: list[District], alone: bool) -> None:
        rest = _without(problem, districts)
        super().__init__(rest, alone)
        self._problem, self._districts = problem, [DistrictSampler(problem, district) for district in districts]
        self.names = list(problem.columns)
        column = {parameter: k for k, parameter in enumerate(problem.specification.parameters)}
        self._columns = [column[parameter] for parameter in rest.specification.parameters]

    def compile(self) -> None:
        if not self._compiled:
            self._districts[0].advance(self._districts[0].start(np.random.default_rng(0)), 0, 1)
        super().compile()

    def start(self, rng: np.random.Generator) -> State:
        state = super().start(rng)
        state.modes = [mode._replace(point=self._widen(mode.point[None], [])[0]) for mode in state.modes]
        state.apart = [district.start(rng) for district in self._districts]
        for district, chain in zip(self._districts, state.apart, strict=True):
            district.advance(chain, 1, WARM_UP_STEPS)
        return state

    def advance(self, state: State, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        apart = [own.advance(chain, n_draws, step) for own, chain in zip(self._districts, state.apart, strict=True)]
        return self._widen(super().advance(state, rng, n_draws, step), apart)

    def _widen(self, rest: np.ndarray, apart: list[np.ndarray]) -> np.ndarray:
        values = np.zeros((len(rest), len(self._problem.specification.parameters)))
        values[:, self._columns] = rest
        for district, own in zip(self._districts, apart, strict=False):
            values[:, district.columns] = own
        return self._problem.specification.with_definitions(values)


def _is_apart(problem: Problem, district: District) -> bool:
    """The intercepts' priors must be wide beside the data, for their proposals to be accepted."""
    specification, sample, names = problem.specification, problem.moments[0], set(district.vertices)
    own = [parameter for parameter in specification.parameters if parameter.target in names]
    uses = Counter(parameter.label for parameter in specification.parameters if parameter.label)
    if (
        not sample.sufficient
        or names.intersection(specification.latent)
        or Counter(p.kind for p in own)["covariance"] < math.comb(len(names), 2)
        or any(p.kind == "coefficient" or p.value is not None or uses[p.label or ""] > 1 for p in own)
    ):
        return False
    rows = [specification.graph.index[name] for name in district.vertices]
    mean, variance = _intercept_priors(problem, district.vertices)
    spread = sample.sd[rows] ** 2 + np.nan_to_num(district.u.diagonal()) / sample.n
    return bool((variance > 10 * (spread + (sample.mean[rows] - mean) ** 2)).all())


def _intercept_priors(problem: Problem, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances, in the data's units."""
    priors = {name: problem.prior.gaussians[problem.specification.intercept(name)] for name in names}
    means = [own.mean + own.centred * problem.prior.centres[name] for name, own in priors.items()]
    return np.array(means), np.array([own.variance for own in priors.values()])


def _without(problem: Problem, districts: list[District]) -> Problem:
    """The problem with no edges within the districts, and no definitions."""
    specification, graph = problem.specification, problem.specification.graph
    names = {name for district in districts for name in district.vertices}
    edges = [edge for edge in graph.bidirected.edges if edge[0] not in names]
    rest = replace(
        specification,
        graph=MixedGraph(graph.vertices, graph.directed.edges, edges),
        parameters=[p for p in specification.parameters if p.kind != "covariance" or p.target not in names],
        definitions=[],
    )
    kept = {own.vertices[0]: own for own in problem.prior.districts if own.vertices[0] not in names}
    lone = np.full((1, 1), np.nan)
    priors = [kept.get(first) or District([first], 4, lone) for first, *_ in rest.graph.districts()]
    return Problem(rest, problem.observations, replace(problem.prior, districts=priors))
