"""`Observations`: all that the rest of the package may ask of one block's data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.data import Missing, as_data, collinear_columns, place
from dmgpy.errors import InputError, Place, Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.categories import ContingencyTable, contingency_tables, incomplete_factors
from dmgpy.mixed.observation.sample import Coding, standardized
from dmgpy.tables import counted

if TYPE_CHECKING:
    from dmgpy.mixed.observation.fit_check import FitCheck
    from dmgpy.mixed.observation.gaussian.likelihood import Likelihood
    from dmgpy.mixed.observation.gaussian.scores import RowScores
    from dmgpy.mixed.observation.levels.densities import ClusterDensities
    from dmgpy.mixed.observation.levels.scores import ClusterScores
    from dmgpy.mixed.observation.marginal import ExpectationStep
    from dmgpy.mixed.observation.mixture import Mixture
    from dmgpy.mixed.observation.prediction.factor_scores import PredictedRows
    from dmgpy.mixed.observation.prediction.intervention import Intervention
    from dmgpy.mixed.observation.ranks.margins import Margins
    from dmgpy.mixed.observation.row_densities import RowDensities
    from dmgpy.mixed.target.density import Target

NO_ROWS = "a covariance matrix has no rows"
ONE_LEVEL = "the model has one level"


class Observations(ABC):
    """The defaults are those of Gaussian data whose moments are sufficient statistics. A kind that lacks something
    raises InputError, or Unavailable where a result can go on without it.

    `draws` have a row for each draw of the whole model, and `rows` are coded as `code` gives them.
    """

    information = "expected"
    """The information that gives maximum likelihood its standard errors: "expected" or "observed"."""
    has_rows = False
    """Whether each training row has a separate density, and so an influence on the estimates."""
    intractable = ""
    """Why only the sampler can take these data, if that is so."""

    def __init__(self, block: Block, coding: Coding, moments: Moments) -> None:
        self.block, self.coding, self.moments = block, coding, moments
        self.warnings: list[str] = []
        self.clusters: np.ndarray | None = None
        """Each row's cluster, numbered over all the blocks, if rows may depend on each other."""
        self.weights: np.ndarray | None = None
        """Each row's sampling weight, if there are any. Their mean over all the blocks is 1."""

    # Description

    @property
    def counts(self) -> np.ndarray:
        """The number of observed values in each column."""
        return np.full(len(self.block.observed), self.moments.n)

    @property
    def row_weights(self) -> np.ndarray:
        """The `weights`, or else ones."""
        return np.ones(self.moments.n) if self.weights is None else self.weights

    @property
    def weighted_counts(self) -> np.ndarray:
        """`counts`, with each row counted by its weight."""
        return self.counts * self.moments.weight

    @property
    def n_missing(self) -> int:
        return int((self.moments.n - self.counts).sum())

    @property
    def selection_bias(self) -> np.ndarray:
        """How far each column's mean may be from the population's, in standard deviations, for the values it lacks."""
        return np.where(self.counts < self.moments.n, 3.0, 0.0)

    @property
    def mean_weight(self) -> float:
        """The weight of the means in the likelihood: 1, or 0 if the data show none."""
        return float(self.moments.has_means)

    @property
    def unobserved(self) -> list[str]:
        """The parameters of which data of this kind say nothing, whatever the model."""
        return []

    @property
    def cluster_sizes(self) -> list[int]:
        """The rows in each cluster of a two-level model."""
        return []

    @property
    def dummies(self) -> dict[str, float]:
        """The covariates that are seen to take two values, each with the distance between those."""
        return {}

    def facts(self) -> dict[str, str]:
        """The lines "Rows" and "Ordinal" of a result's heading."""
        return {"Rows": f"{self.moments.n:,}{self._with_missing}", "Ordinal": ""}

    @property
    def _with_missing(self) -> str:
        """How the line "Rows" ends."""
        return f", with {counted(self.n_missing, 'missing value')}" if self.n_missing else ""

    def described(self) -> tuple[Observations, str]:
        """What descriptive statistics are of, and the end of their tables' titles."""
        return self, f" in {self.block.name}" if self.block.name else ""

    def sample_statistics(self) -> dict[tuple[str, str], float]:
        """By column and "mean" or "sd", those that the data show."""
        statistics = {"mean": self.moments.mean, "sd": self.moments.sd}
        if not self.moments.has_means:
            del statistics["mean"]
        continuous = [(j, name) for j, name in enumerate(self.block.observed) if name not in self.coding.levels]
        return {(name, what): float(values[j]) for j, name in continuous for what, values in statistics.items()}

    def collinear_columns(self) -> list[str]:
        """Some continuous columns that edges join and that are exactly collinear, if there are any.

        Each connected part of the graph is tested or, where its complete rows are too few, each neighbourhood. The
        covariances among covariates are tested apart, and join no two parts.
        """
        graph = self.block.graph
        skeleton = nx.Graph([*graph.directed.edges, *graph.bidirected.edges])
        covariates = graph.bidirected.subgraph(self.block.exogenous)
        skeleton.remove_edges_from(covariates.edges)
        skeleton.add_nodes_from(covariates)
        continuous = set(self.block.observed) - set(self.coding.levels)
        for part in [*nx.connected_components(covariates), *nx.connected_components(skeleton)]:
            families = {frozenset(part & continuous)}
            if len(part & continuous) >= self.moments.n or self.n_missing:
                families = {
                    frozenset(continuous.intersection([name, *skeleton[name], *graph.bidirected[name]]))
                    for name in part
                }
            for names in sorted(map(graph.in_order, families)):
                n, covariance = self._listwise([graph.index[name] for name in names])
                if 1 < len(names) < n and (found := collinear_columns(covariance, names)):
                    return found
        return []

    def _listwise(self, columns: list[int]) -> tuple[int, np.ndarray]:
        """The number of rows that have all these columns, and a matrix of the rank of their covariance."""
        return self.moments.n, self.moments.correlation[np.ix_(columns, columns)]

    @property
    def incomplete_columns(self) -> list[str]:
        return [name for name, count in zip(self.block.observed, self.counts, strict=True) if count < self.moments.n]

    @abstractmethod
    def restricted(self, block: Block) -> Observations:
        """The observations of a block that has only some of these columns, in the rows that show any of them."""

    def rows_showing(self, names: list[str]) -> np.ndarray:
        """The positions of the rows that have a value in any of these columns."""
        return np.arange(0)

    @abstractmethod
    def match(self, other: Observations, both: str) -> np.ndarray:
        """Each row's position among the other's. InputError, naming `both` models, unless the data are equal."""

    # Sampling and fitting

    @property
    def rows_to_augment(self) -> np.ndarray | None:
        """The coded rows, if the sampler must complete them at each step."""
        return None

    @property
    def gaussian_rows(self) -> np.ndarray | None:
        """The `rows_to_augment`, if all that they lack is Gaussian given the rest, and so can be integrated out."""
        return None

    @property
    def can_augment(self) -> bool:
        """Whether completing the `rows_to_augment` gives the posterior. Under weights it does not."""
        return self.rows_to_augment is None or self.weights is None or bool((self.weights == 1).all())

    @property
    def density_work(self) -> int:
        """The values that each evaluation of the density integrates out."""
        return self.n_missing

    def expectation_step(self, target: Target) -> ExpectationStep | None:
        """What integrates the unobserved values out of the target's density."""
        return None

    @cached_property
    def likelihood(self) -> Likelihood:
        """In the sample's standard units. Unavailable if it has no closed form."""
        from dmgpy.mixed.observation.gaussian.likelihood import Likelihood

        scatter = np.pad(self.moments.scatter_weight * self.moments.correlation, (1, 0))
        scatter[0, 0] = self.moments.total_weight
        return Likelihood(scatter, self.moments.n)

    @property
    def likelihood_blocks(self) -> list[Block]:
        """Those whose moments, side by side, `loglik` and `chi_square` take. With none, another block counts these."""
        return [self.block]

    def loglik(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        """At some moments of the observed variables."""
        (loglik,) = self.likelihood.logliks(*standardized(self.moments, mean[None], covariance[None]))
        return float(loglik - self.weighted_counts @ np.log(self.moments.sd * np.sqrt(2 * np.pi)))

    def chi_square(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        """Twice the log of the likelihood ratio of the saturated model to these moments."""
        mean, covariance = standardized(self.moments, mean, covariance)
        saturated = self.likelihood.saturate((mean, covariance), tolerance=1e-9, singular=1e-13)
        return max(2 * float(saturated.loglik - self.likelihood.logliks(mean[None], covariance[None])[0]), 0.0)

    def complete_moments(self, purpose: str, other_remedy: str) -> Moments:
        """`moments`, for work that needs them to be sufficient statistics."""
        return self.moments

    # Checking the fit

    @property
    def check_work(self) -> float:
        """The work of `check_fit` on one draw, in about a random number's worth."""
        return self.likelihood.work + 5 * len(self.block.observed) ** 2  # each pair's draws are kept

    def check_fit(self, draws: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> FitCheck:
        """The posterior predictive check. `centre` is a draw at the centre of the posterior."""
        from dmgpy.mixed.observation.gaussian.deviance import DevianceCheck

        return DevianceCheck(self.block, self.moments, self.likelihood, draws, centre, rng)

    def information_patterns(self, most: int) -> list[tuple[float, np.ndarray]]:
        """Up to `most` numbers of rows, each with the columns that they have, over which the information sums."""
        return [(self.moments.total_weight, np.arange(len(self.block.observed)))]

    @property
    def scale_free(self) -> list[int]:
        """The columns whose mean and variance `check_fit` leaves free."""
        return []

    # Rows that are not independent Gaussians

    def units(self) -> np.ndarray:
        """For each row, a number that it shares only with the rows of any block on which it may depend."""
        raise Unavailable(NO_ROWS)

    def unit_densities(self, rows: np.ndarray) -> tuple[RowDensities, np.ndarray, np.ndarray]:
        """Densities that give the totals of some training rows' units: each is of the unit of the row at a position
        among `rows`, and counts so many times."""
        return self.training_densities(rows), np.arange(len(rows)), self.row_weights[rows]

    def leverages(self) -> np.ndarray:
        """Roughly in proportion to each row's squared influence on the estimates."""
        raise Unavailable(NO_ROWS)

    def place(self, row: int) -> Place:
        """Where a training row stands in its table."""
        raise Unavailable(NO_ROWS)

    def shapes(self) -> dict[str, tuple[float, float]]:
        """The skew and the excess kurtosis of each continuous column but the covariates."""
        return {}

    def design_effect(self) -> float:
        """How many times the clusters and weights multiply the sampling variance of the covariances, on average."""
        return 1.0

    def scores(self, point: np.ndarray, saturated: bool = False) -> RowScores:
        """Each row's, at the moments that a draw implies or at the `saturated` model's maximum; or Unavailable."""
        raise Unavailable(NO_ROWS)

    # Rows

    @abstractmethod
    def rows(self, purpose: str) -> pd.DataFrame:
        """The training rows, coded, under their positions in the table."""

    def row_positions(self, purpose: str) -> np.ndarray:
        """Those of the training rows in the table."""
        return self.rows(purpose).index.to_numpy()

    @abstractmethod
    def training_densities(self, part: slice | np.ndarray = slice(None)) -> RowDensities:
        """The densities of the training rows or a `part` of them, free of noise; or Unavailable."""

    def cluster_densities(self, given: Collection[str] = ()) -> ClusterDensities:
        """Those of a two-level model's training clusters; or Unavailable."""
        raise Unavailable(ONE_LEVEL)

    def cluster_scores(self, frame: pd.DataFrame | None = None) -> ClusterScores:
        """What a two-level model says of the training rows and their clusters, or of new ones."""
        raise Unavailable(ONE_LEVEL)

    def code(self, table: object, missing: Missing = None) -> np.ndarray:
        """New rows as numbers, coded as the training rows are. Columns are matched by name."""
        frame = self.as_rows(table, missing)
        return self.coding.values(self.coding.covariates.code(frame), self._training_values, is_new=True)

    def as_rows(self, table: object, missing: Missing = None) -> pd.DataFrame:
        """Any table of new rows, with the training rows' missing-value codes blanked, and then `missing`."""
        frame = as_data(as_data(table, self.coding.missing_codes), missing)
        if not isinstance(frame, pd.DataFrame):
            raise InputError("new rows are given as a covariance matrix", "Give the table of rows", place(frame))
        return frame

    @property
    def _training_values(self) -> np.ndarray | None:
        return None

    def densities(self, rows: np.ndarray) -> RowDensities:
        """The density of each of some rows, with the latents and missing values integrated out."""
        from dmgpy.mixed.observation.mixture import MixtureDensities

        mixture = self._mixture(rows)
        return MixtureDensities(mixture, rows) if mixture else self._gaussian_densities(rows)

    def _mixture(self, rows: np.ndarray) -> Mixture | None:
        """Over the levels of the categorical covariates that these rows lack, if there are any."""
        from dmgpy.mixed.observation.mixture import Mixture

        tables = self._contingency_tables(rows)
        return Mixture(self.block, self.moments, tables, self._gaussian_densities) if tables else None

    def _contingency_tables(self, rows: np.ndarray | None) -> list[ContingencyTable]:
        if (training := self._training_values) is None or rows is None:
            return []
        return contingency_tables(
            self.block, incomplete_factors(self.block, self.coding.covariates, training, rows), training, self.weights
        )

    @cached_property
    def imputed_categories(self) -> list[str]:
        """The binary columns and dummies whose missing values the sampler draws as categories."""
        tables = self._contingency_tables(self._training_values)
        return [self.block.observed[column] for table in tables for column in table.columns]

    def _gaussian_densities(self, rows: np.ndarray) -> RowDensities:
        """With every covariate taken as Gaussian."""
        from dmgpy.mixed.observation.row_densities import GaussianDensities

        return GaussianDensities(self.block, self.moments, rows)

    def margins(self, draws: np.ndarray) -> Margins:
        """By a ranked column's position, the way between its values and its underlying variable."""
        return {}

    def check_latent_draws(self) -> None:
        """InputError, if `latent_draws` cannot be drawn for these rows."""
        return None

    def latent_draws(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The training rows' latents, a few draws at a time, with the shape (draw, row, latent)."""
        from dmgpy.mixed.observation.prediction.conditionals import hidden_draws

        self.check_latent_draws()
        rows = self.rows("latent values").to_numpy()
        values = hidden_draws(self.block, draws, rows, rng, self._mixture(rows), self.margins(draws))
        return (batch[:, :, len(self.block.observed) :] for batch in values)

    def predict(
        self,
        draws: np.ndarray,
        rows: np.ndarray,
        level: float,
        rng: np.random.Generator,
        wanted: np.ndarray,
        intervention: Intervention,
    ) -> PredictedRows:
        """The factor scores and the `wanted` columns of some rows, with credible intervals."""
        from dmgpy.mixed.observation.prediction.factor_scores import predict_rows

        mixture, margins = self._mixture(rows), self.margins(draws)
        return predict_rows(intervention, self.coding.levels, draws, rows, level, rng, wanted, mixture, margins)

    def plausible_values(
        self,
        draws: np.ndarray,
        rows: np.ndarray,
        rng: np.random.Generator,
        wanted: np.ndarray,
        intervention: Intervention,
    ) -> pd.DataFrame:
        """Under each draw, one joint draw of what `predict` describes."""
        from dmgpy.mixed.observation.prediction.plausible import plausible_values

        mixture, margins = self._mixture(rows), self.margins(draws)
        return plausible_values(intervention, self.coding.levels, draws, rows, rng, wanted, mixture, margins)

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New, complete rows, as many as the training rows and coded as they are, by draw, row and column."""
        from dmgpy.mixed.observation.prediction.replication import replicated_rows

        return replicated_rows(self.block, draws, self.moments.n, rng)

    def simulate(self, draws: np.ndarray, rng: np.random.Generator, is_one_sample: bool = False) -> pd.DataFrame:
        """A table with a new row for each draw. If it `is_one_sample`, the draws are all the same."""
        table = self.simulated(self.block.simulate(draws, rng), draws).set_axis(self.coding.written, axis=1)
        return table.drop(columns=list(self.coding.covariates.coded_products))

    def simulated(self, values: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
        """Gaussian `values` of the observed variables, a row for each draw, as a table would show them."""
        return pd.DataFrame(values, columns=self.block.observed)


def are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equal, but for the last digits that a spreadsheet drops."""
    return np.isclose(first, second, rtol=1e-13, atol=0, equal_nan=True)


def other_data(cause: str) -> InputError:
    return InputError(cause, "Fit every model to the same table")
