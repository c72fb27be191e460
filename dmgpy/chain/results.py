"""What `fit` returns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.chain.coding import Coding
from dmgpy.chain.guess import Guess
from dmgpy.chain.laplace import CRITERIA, Criterion, Laplace
from dmgpy.chain.model import Hyperparameters
from dmgpy.chain.parameters import Parameters, precision_names
from dmgpy.chain.priors import Prior
from dmgpy.covariance.matrices import standardized
from dmgpy.errors import InputError
from dmgpy.sampling.chains import Run
from dmgpy.sampling.diagnostics import Diagnostics, summarize

MOST_FOR_LAPLACE_MATRIX = 100


class IndependentDraws(Diagnostics):
    """Diagnostics that need no estimating: each independent draw counts as one, and there is no R-hat."""

    def __init__(self, draws: np.ndarray, jobs: int | None) -> None:
        super().__init__(draws, jobs)
        count = draws.shape[0] * draws.shape[1]
        self.rhat = np.full(len(self.sd), np.nan)
        self.ess_bulk = self.ess_tail = np.full(len(self.sd), float(count))
        self.mcse = self.sd / math.sqrt(count)


@dataclass(frozen=True)
class Mode:
    """The joint mode of the network and the direct effects, and what follows from it."""

    precision: pd.DataFrame
    partial_correlations: pd.DataFrame
    direct_effects: pd.DataFrame
    marginal_effects: pd.DataFrame

    @classmethod
    def of(cls, parameters: Parameters, omega: np.ndarray, effects: np.ndarray) -> "Mode":
        predictors, responses = parameters.predictors, parameters.responses
        partial = np.where(np.eye(len(omega)), 1, -standardized(omega)[0])
        squares = (pd.DataFrame(matrix, responses, responses) for matrix in (omega, partial))
        tables = (pd.DataFrame(matrix, predictors, responses) for matrix in parameters.restore(omega, effects))
        return cls(*squares, *tables)


@dataclass(frozen=True, eq=False)
class Fit:
    """A chain graph's posterior. `marginal_mode` is Omega's marginal mode, which the independent prior lacks."""

    n: int
    coding: Coding
    parameters: Parameters
    prior: Hyperparameters
    pseudocount: float | None
    map: Mode
    marginal_mode: pd.DataFrame | None
    laplace: Laplace
    run: Run | None
    warnings: list[str]

    @property
    def independent_draws(self) -> bool:
        return isinstance(self._run.diagnostics, IndependentDraws)

    @property
    def converged(self) -> bool | None:
        return self.independent_draws or self._run.converged

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A row per draw: `chain`, then columns such as "a -- b", "a -- b (partial)", "x -> a", "x -> a (marginal)"."""
        n_chains, n_draws, width = self._run.draws.shape
        frame = pd.DataFrame(self._run.draws.reshape(-1, width), columns=self.parameters.names)
        frame.insert(0, "chain", np.repeat(np.arange(1, n_chains + 1), n_draws))
        return frame

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        return summarize(self._run.diagnostics, self.parameters.names, level)

    def criteria(self) -> dict[Criterion, float]:
        """The design criteria of the rows that were fitted, at the mode."""
        return {criterion: self.laplace.value(criterion) for criterion in CRITERIA}

    def laplace_sd(self) -> pd.DataFrame:
        """Laplace standard deviations of Omega's entries. They run low with few rows: take intervals from the draws."""
        return pd.DataFrame(np.sqrt(self.laplace.variances()), self.parameters.responses, self.parameters.responses)

    def laplace_precision(self) -> pd.DataFrame:
        """The Laplace precision of Omega's distinct entries at the mode, with the effects integrated out."""
        if (k := len(self.parameters.responses)) > MOST_FOR_LAPLACE_MATRIX:
            cause = f"the Laplace precision is written out for {MOST_FOR_LAPLACE_MATRIX} responses at most, not {k}"
            raise InputError(cause, "Use its criteria and standard deviations, which need no such matrix")
        names = precision_names(self.parameters.responses)
        return pd.DataFrame(self.laplace.matrix(), names, names)

    def guess(self, prior: Prior | None = None) -> Guess:
        """This fit as the guess for a design. Whatever `prior` states takes the place of the fit's."""
        return Guess.from_draws(self.draws, self.coding, self.parameters.responses, self.parameters.intercept, prior)

    @property
    def _run(self) -> Run:
        if self.run is None:
            raise InputError("the fit has no draws", "Fit again without sample=False")
        return self.run
