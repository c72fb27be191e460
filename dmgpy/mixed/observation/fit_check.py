"""What a posterior predictive check of one block gives. The figures of several blocks add."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NoReturn

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.sampling.estimates import Estimate, mean_error


@dataclass(frozen=True)
class Discrepancy:
    """A measure of misfit, of the data under each draw and of replicated data.

    If it `is_paired` each draw has its replicate. Otherwise the replicates' distribution is the same under all, and
    `at_centre` is the data's at the centre of the posterior.
    """

    observed: np.ndarray
    replicated: np.ndarray
    is_paired: bool = False
    at_centre: float = 0.0

    def __add__(self, other: "Discrepancy") -> "Discrepancy":
        size = min(len(self.replicated), len(other.replicated))
        replicated = self.replicated[:size] + other.replicated[:size]
        return Discrepancy(self.observed + other.observed, replicated, self.is_paired, self.at_centre + other.at_centre)

    def p_value(self) -> Estimate:
        """The posterior predictive p-value: the probability that a replicate's is the larger."""
        observed, replicated = self.observed, self.replicated
        if self.is_paired:
            exceeds = (replicated >= observed).astype(float)
            return Estimate(float(exceeds.mean()), float(share_error(exceeds)))
        exceeds = 1 - np.searchsorted(np.sort(replicated), observed) / len(replicated)
        among_replicates = (np.searchsorted(np.sort(observed), replicated) / len(observed)).var() / len(replicated)
        error = max(np.hypot(mean_error(exceeds), among_replicates**0.5), 1 / len(replicated))
        return Estimate(float(exceeds.mean()), float(error))


@dataclass(frozen=True)
class Deviance:
    """Twice the log of the likelihood ratio of the saturated model to each draw, to the centre of the posterior, and
    to the baseline model of independence. The saturated model has `n_moments` parameters.

    `excess_variance` is what a replicate's deviance has beyond a chi-square's, if the moments are estimated noisily."""

    by_draw: np.ndarray
    at_centre: float
    n_moments: int
    baseline: float
    baseline_df: int
    excess_variance: float = 0.0

    @property
    def scale(self) -> float:
        """The deviance's sampling error, as a multiple of a chi-square's."""
        return (1 + self.excess_variance / (2 * self.n_moments)) ** 0.5

    def __add__(self, other: "Deviance") -> "Deviance":
        return Deviance(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class ScoreResiduals:
    """At the centre of the posterior and in its standard deviations: the residual mean, and the residual covariance
    about the implied mean. Where those are not of Gaussian data, `replicates` are the latter in replicated data, and
    `mean_replicates` the former. Each score's variance is multiplied by `inflation`."""

    mean: np.ndarray
    covariance: np.ndarray
    replicates: np.ndarray
    mean_replicates: np.ndarray | None = None
    inflation: float = 1.0


class FitCheck(ABC):
    """A method raises Unavailable if its figure is undefined.

    `shown` marks, in the order of `np.triu_indices`, the `pairs` of columns that two or more rows have.
    """

    def __init__(self, block: Block, moments: Moments, centre: np.ndarray) -> None:
        self.block, self.moments, self.centre = block, moments, centre
        upper = np.triu_indices(len(block.observed), 1)
        self.shown = moments.together[upper] if moments.pair_counts is None else moments.pair_counts[upper] > 1
        self.ends = upper[0][self.shown], upper[1][self.shown]
        names = np.array(block.observed, dtype=object)
        self.pairs = pd.MultiIndex.from_arrays([names[end] for end in self.ends], names=["first", "second"])

    @abstractmethod
    def discrepancies(self) -> dict[str, Discrepancy]:
        """By the name of their p-value."""

    @abstractmethod
    def deviance(self, covariates: set[str]) -> Deviance:
        """The baseline model leaves these `covariates` as correlated as the model has them."""

    @abstractmethod
    def residual_correlations(self) -> np.ndarray:
        """By draw and pair, the data's correlation less the implied one."""

    def standardized_residuals(self, with_means: bool, is_scalable: bool) -> np.ndarray:
        """By draw, the residuals of the moments that the SRMR counts, in the data's standard units. Where the data
        show only correlations, each variance counts with a residual of 0.

        A model `is_scalable` if any multiple of its covariance is one too."""
        return np.pad(self.residual_correlations(), [(0, 0), (0, len(self.block.observed))])

    @abstractmethod
    def score_residuals(self) -> ScoreResiduals: ...

    def baseline_sets(self, covariates: set[str]) -> list[tuple[int, list[int]]]:
        """The columns, in the sets between which the baseline model has independence, each with its density's power.

        A product keeps its auxiliary equation: the density of it and its parents, over that of its parents.
        """
        graph, products = self.block.graph, self.block.products
        sets = [*nx.connected_components(graph.bidirected.subgraph(covariates))]
        sets += [{name} for name in self.block.observed if name not in covariates and name not in products]
        powers = [(1, names) for names in sorted(sets, key=min)]
        for name in products:
            powers += [(1, {name, *graph.parents(name)}), (-1, set(graph.parents(name)))]
        return [(power, sorted(graph.index[name] for name in names)) for power, names in powers]

    def pair_checks(self, inflation: float) -> pd.DataFrame:
        """A row for each pair that has a p-value to itself. The replicates' misfit is multiplied by `inflation`."""
        return pd.DataFrame(index=self.pairs[:0], columns=["ppp", "mcse", "discrepancy", "replicated"], dtype=float)


class NoCheck(FitCheck):
    """For data whose fit cannot be checked, for this `reason`."""

    def __init__(self, block: Block, moments: Moments, centre: np.ndarray, reason: str) -> None:
        super().__init__(block, moments, centre)
        self._reason = reason

    def discrepancies(self) -> NoReturn:
        raise Unavailable(self._reason)

    def deviance(self, covariates: set[str]) -> NoReturn:
        raise Unavailable(self._reason)

    def residual_correlations(self) -> NoReturn:
        raise Unavailable(self._reason)

    def score_residuals(self) -> NoReturn:
        raise Unavailable(self._reason)


def share_error(events: np.ndarray) -> np.ndarray:
    """A share of 0 or 1 is not exact: its error is at least one draw's worth."""
    return np.maximum(mean_error(events), 1 / len(events))
