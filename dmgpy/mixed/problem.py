"""A model, its data and its prior, checked against each other: what every analysis starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.data import Data, collinear_columns, place
from dmgpy.errors import InputError, listing
from dmgpy.graphs.given import GraphLike
from dmgpy.mixed.model.identification import MOST_PARAMETERS, Identification, identify, pair_counts
from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.model.matching import specify
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.priors import Prior, choose_prior
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.observation.sample import Sample, observed_values, reduce_data

if TYPE_CHECKING:
    from dmgpy.mixed.target.density import Target

FEW_LEVELS = 7


@dataclass(frozen=True)
class Problem:
    specification: Specification
    sample: Sample
    prior: Prior
    known: Identification | None = None
    """The `identification`, where a caller has it already."""

    @property
    def moments(self) -> list[Moments]:
        return [self.sample.moments]

    def target(self, maximize: Literal["posterior", "likelihood"] | None = None) -> "Target":
        from dmgpy.mixed.target.density import Target  # only now, as `check` needs no compiler

        return Target(self.specification, self.prior, self.moments, maximize)

    @property
    def columns(self) -> dict[str, str]:
        return self.specification.columns

    @property
    def equations(self) -> Equations:
        return self.specification.equations

    def code(self, frame: pd.DataFrame) -> np.ndarray:
        """New rows, coded as the training rows are. Columns are matched by name."""
        return observed_values(self.specification, self.sample.levels, self.specification.covariates.code(frame))

    @cached_property
    def identification(self) -> Identification:
        return self.known or identify(self.specification, self.moments)

    @cached_property
    def unidentified(self) -> list[str]:
        """The quantities that no amount of such data would determine."""
        return self.identification.names

    @cached_property
    def warnings(self) -> list[str]:
        warnings = [*self.specification.warnings, *self.sample.warnings, *self._data_warnings()]
        if self.unidentified:
            warnings.append(
                f"The data cannot determine {listing(self.unidentified)}: the model is not identified. "
                "Fix a parameter, remove an edge or add an indicator."
            )
        if self.identification.rank is None:
            warnings.append(
                f"Identification is not checked past {MOST_PARAMETERS:,} free parameters, so the prior alone may "
                "decide some estimates."
            )
        return warnings

    def _data_warnings(self) -> Iterator[str]:
        specification, values = self.specification, self.sample.values
        if values is None:
            return
        graph, latent = specification.graph, set(specification.latent)
        indicators = [name for name in specification.observed if latent.intersection(graph.directed.pred[name])]
        coarse = [
            n for n in indicators if n not in specification.ordinal and _has_few_levels(values[:, graph.index[n]])
        ]
        if coarse:
            yield (
                f"These indicators have at most {FEW_LEVELS} whole-number values but are treated as continuous: "
                f"{listing(coarse)}. If they are ordered categories, list them on an `ordinal` line or with --ordinal."
            )
        if self.sample.n_missing:
            together = pair_counts(values)
            joined = [
                p for p in specification.of_kind("coefficient", "covariance") if not latent & {p.source, p.target}
            ]
            if apart := [p.name for p in joined if not together[graph.index[p.source], graph.index[p.target]]]:
                yield f"No row has both ends of {listing(apart)}, so the rest of the model and the prior decide it."


def pose(model: Model | GraphLike, data: Data, ignore: str | Sequence[str] | None = None) -> Problem:
    """Match a model to its data, and choose the prior."""
    model = model if isinstance(model, Model) else Model(model)
    specification = specify(model, data, ignore)
    sample = reduce_data(specification, data)
    specification = specification.with_thresholds(sample.levels)
    for intercept in specification.of_kind("intercept") if sample.values is None else ():
        if intercept.value:
            cause = f"{intercept.name} is fixed at {intercept.value:g}, but a covariance matrix has no means"
            raise InputError(cause, "Give the table of rows, or remove this line", intercept.place)
    for names in _joined_columns(specification, sample):
        if culprits := _collinear(specification, sample, names):
            cause = f"the joined columns {listing(culprits)} are exactly collinear, so an error variance would be zero"
            raise InputError(cause, "Leave one of them out of the model", place(data))
    return Problem(specification, sample, choose_prior(specification, [sample.moments], model.scales, model.centres))


def _has_few_levels(column: np.ndarray) -> bool:
    for part in (column[:100], column):  # the first rows settle most columns
        levels = np.unique(part[~np.isnan(part)])
        if len(levels) > FEW_LEVELS or (levels % 1).any():
            return False
    return len(column) > 2 * len(levels)


def _joined_columns(specification: Specification, sample: Sample) -> Iterator[list[str]]:
    """Sets of continuous columns to test: each connected part of the graph or, where it has too many columns for its
    complete rows, each variable's neighbourhood."""
    graph = specification.graph
    skeleton = nx.Graph([*graph.directed.edges, *graph.bidirected.edges])
    continuous = set(specification.observed) - set(specification.ordinal)
    for part in nx.connected_components(skeleton):
        if len(part & continuous) < sample.n and not sample.n_missing:
            yield graph.in_order(part & continuous)
        else:
            families = {frozenset(continuous.intersection([name, *skeleton[name]])) for name in part}
            yield from sorted(map(graph.in_order, families))


def _collinear(specification: Specification, sample: Sample, names: list[str]) -> list[str]:
    columns = [specification.graph.index[name] for name in names]
    n, scatter = sample.n, sample.correlation[np.ix_(columns, columns)]
    if sample.n_missing and sample.values is not None:
        rows = sample.values[:, columns]
        rows = rows[~np.isnan(rows).any(axis=1)]
        n = len(rows) if len(rows) > 2 and np.ptp(rows, axis=0).all() else 0
        scatter = np.cov(rows.T) if n else scatter
    return collinear_columns(scatter, names) if 1 < len(names) < n else []
