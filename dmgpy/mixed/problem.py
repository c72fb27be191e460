"""A model, its data and its prior, checked against each other: what every analysis starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dmgpy.data import Missing, place
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.graphs.inputs import GraphLike
from dmgpy.mixed.model.defaults import describe_defaults
from dmgpy.mixed.model.identification.groups import identify_groups
from dmgpy.mixed.model.identification.rank import MOST_PARAMETERS, Identification, identified_by_prior
from dmgpy.mixed.model.implied import Equations
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.multiblock.equality import describe_equality
from dmgpy.mixed.model.multiblock.groups import as_samples, group_rows, specify_model
from dmgpy.mixed.model.multiblock.levels import describe_levels
from dmgpy.mixed.model.prior.choose import choose_prior
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.model.ranks import describe_ranks
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.choose import observe
from dmgpy.mixed.observation.design import effective_count
from dmgpy.mixed.observation.products.equations import detached, detached_log_densities

if TYPE_CHECKING:
    from dmgpy.mixed.target.density import Target


@dataclass(frozen=True)
class Problem:
    """`observations` has one object for each of the specification's blocks."""

    specification: Specification
    observations: list[Observations]
    prior: Prior
    known: Identification | None = None
    """The `identification`, where a caller has it already."""
    inputs: tuple = field(default=(), repr=False, compare=False)
    """The model, the data and the columns to ignore, from which `build_problem` made it."""

    @property
    def moments(self) -> list[Moments]:
        return [block.moments for block in self.observations]

    @property
    def samples(self) -> list[Observations]:
        """Those whose rows and likelihoods add up to the whole: each group's, or of two levels the one within."""
        return [block for block in self.observations if block.likelihood_blocks]

    @property
    def unit(self) -> str:
        """What cross-validation leaves out."""
        return "cluster" if self.specification.cluster else "row"

    @property
    def n(self) -> int:
        return sum(block.moments.n for block in self.samples)

    @property
    def columns(self) -> dict[str, str]:
        return self.specification.columns

    @property
    def equations(self) -> Equations:
        return self.specification.equations

    def target(self, maximize: Literal["posterior", "likelihood"] | None = None) -> "Target":
        from dmgpy.mixed.target.density import Target  # only now, as `check` needs no compiler

        return Target(self.prior, self.moments, maximize)

    @cached_property
    def identification(self) -> Identification:
        return self.known or identify_groups(self.specification, self.moments)

    @property
    def unidentified(self) -> list[str]:
        """The quantities that no amount of such data would determine."""
        return self.identification.names

    @cached_property
    def identified_by_prior(self) -> list[str]:
        """Those of the `unidentified` that the data determine together with the user's informative priors."""
        if not self.unidentified:
            return []
        return identified_by_prior(self.specification, self.moments, self.prior.informative, self.unidentified)

    @cached_property
    def undetermined(self) -> list[str]:
        """The rest of the `unidentified`, which get no figure."""
        by_prior = set(self.identified_by_prior)
        return [name for name in self.unidentified if name not in by_prior]

    @cached_property
    def unobserved(self) -> set[str]:
        """The parameters of which such data say nothing under any model. Tables leave them out."""
        return {name for block in self.observations for name in block.unobserved}

    @property
    def information(self) -> str:
        """The kind that gives maximum likelihood its standard errors: "expected", if every block allows it."""
        return "observed" if any(block.information == "observed" for block in self.observations) else "expected"

    @property
    def has_rows(self) -> bool:
        """Whether the likelihood is a sum over rows that are at hand, as robust figures need."""
        return all(block.has_rows for block in self.observations)

    @property
    def is_clustered(self) -> bool:
        """Whether the likelihood takes as independent some rows that may not be."""
        return any(block.clusters is not None for block in self.observations)

    @property
    def n_clusters(self) -> int:
        return max(
            (int(block.clusters.max()) + 1 for block in self.observations if block.clusters is not None), default=0
        )

    @property
    def design(self) -> str:
        """What keeps the rows from being a simple random sample: "clusters", "weights", both, or nothing. The posterior
        does not then have the right spread, so the robust figures take the place of the plain ones."""
        present = {"clusters": self.is_clustered, "weights": self.specification.weights}
        return " and ".join(name for name, is_present in present.items() if is_present)

    @property
    def design_columns(self) -> str:
        """The `design` for a paper, as "the 30 clusters of school and the sampling weights in w"."""
        specification = self.specification
        parts = [f"the {self.n_clusters:,} clusters of {specification.cluster}"] if self.is_clustered else []
        if specification.weights:
            parts.append(f"the sampling weights in {specification.weights}")
        return " and ".join(parts)

    @property
    def effective_rows(self) -> float:
        """Kish's: the size of a simple random sample that gives a mean as precisely as rows with these weights."""
        return effective_count(np.concatenate([block.row_weights for block in self.samples]))

    def check_simple_sample(self) -> None:
        """Unavailable for a figure that has no robust form."""
        if self.design:
            raise Unavailable(
                f"it takes the rows as a simple random sample, and cannot allow for {self.design_columns}"
            )

    @cached_property
    def warnings(self) -> list[str]:
        of_blocks = dict.fromkeys(text for block in self.observations for text in block.warnings)
        warnings = [*self.specification.warnings, *of_blocks]
        if self.undetermined:
            warnings.append(
                f"The data cannot determine {listing(self.undetermined)}: the model is not identified. "
                "Fix a parameter, remove an edge or add an indicator."
            )
        if self.identified_by_prior:
            warnings.append(
                f"The data cannot determine {listing(self.identified_by_prior)} alone: the model is not identified "
                "without its prior, so these estimates depend on the prior however many rows there are."
            )
        if self.identification.rank is None:
            warnings.append(
                f"Identification is not checked past {MOST_PARAMETERS:,} free parameters, so the prior alone may "
                "decide some estimates."
            )
        return warnings

    def detached(self, draws: np.ndarray) -> np.ndarray:
        """Draws under which a row's density is the model's, times its products' `detached_log_densities`."""
        for block in self.observations:
            draws = detached(block.block, block.moments, draws)
        return draws

    @cached_property
    def detached_log_densities(self) -> np.ndarray:
        """Those of the training rows, block after block, times their weights. They are 0 in a model with no product."""
        if not self.specification.products:
            return np.zeros(self.n)
        tables = ((block, block.rows("products").to_numpy()) for block in self.observations)
        return np.concatenate(
            [block.row_weights * detached_log_densities(block.block, block.moments, rows) for block, rows in tables]
        )

    def code(self, table: object, missing: Missing = None) -> list[tuple[Observations, np.ndarray, np.ndarray]]:
        """New rows, for each block that has some: its observations, their positions in the table, and them as coded."""
        first, column = self.observations[0], self.specification.group
        rows = first.code(table, missing)
        if column is None:
            return [(first, np.arange(len(rows)), rows)]
        frame, blocks = first.as_rows(table, missing), {block.block.name: block for block in self.observations}
        groups = group_rows(frame, column)
        for name, positions in groups.items():
            if name not in blocks:
                where = place(frame, int(positions[0]), column)
                raise InputError(f"the model has no group {name}", f"Its groups are {listing(blocks)}", where)
        return [(blocks[name], positions, rows[positions]) for name, positions in groups.items()]

    def facts(self) -> dict[str, str]:
        """Which rows, columns, markers and prior are in use."""
        specification, blocks = self.specification, [block.facts() for block in self.samples]
        markers, references = specification.markers, specification.covariates.references

        def latent(name: str) -> str:
            if name in markers:
                return f"{written(name)} (marker {written(markers[name])})"
            variance = specification.variance(name).value
            return f"{written(name)} (variance {variance:g})" if variance else written(name)

        clusters = f"{self.n_clusters:,}, by {specification.cluster}; intervals and tests allow for them"
        first, written = specification.blocks[0], specification.written_name
        products = specification.covariates.coded_products
        sizes = (f"{block.name} ({facts['Rows']})" for block, facts in zip(specification.blocks, blocks, strict=True))
        return {
            "Rows": f"{self.n:,}" if specification.group else "; ".join(facts["Rows"] for facts in blocks),
            "Groups": f"by {specification.group}: {listing(sizes)}" if specification.group else "",
            "Occasions": "" if specification.group else "; ".join(map(listing, specification.counterparts.values())),
            "Clusters": clusters if self.is_clustered else "",
            "Weights": self._describe_weights(),
            "Levels": describe_levels(specification),
            "Equal": describe_equality(specification),
            "Columns": listing([name for name in specification.written_columns if name not in products], 100),
            "Products": listing(products, 100),
            "Skipped": listing(specification.skipped, 100),
            "Ordinal": blocks[0]["Ordinal"],
            "Ranks": describe_ranks(specification),
            "Covariates": "" if specification.has_levels else specification.covariates.describe(),
            "Dummies": listing(f"{name} (against {reference})" for name, reference in references.items()),
            "Latents": listing(map(latent, specification.latent if specification.has_levels else first.latent), 100),
            **describe_defaults(specification),
            "Prior": self.prior.description,
        }

    def _describe_weights(self) -> str:
        if not self.specification.weights:
            return ""
        count = f"the rows count as {self.effective_rows:,.0f}"
        return f"{self.specification.weights}, by which {count}; intervals and tests allow for them"

    def to_dict(self) -> dict[str, Any]:
        """What a result's JSON says of the model and the data."""
        specification = self.specification
        return {
            "n": self.n,
            "missing_cells": sum(block.n_missing for block in self.observations),
            **({"groups": {b.block.name: b.moments.n for b in self.observations}} if specification.group else {}),
            **({"clusters": self.n_clusters} if self.is_clustered else {}),
            **({"clusters": self.moments[1].n} if specification.has_levels else {}),
            **({"weights": specification.weights, "effective_n": self.effective_rows} if specification.weights else {}),
            "variables": specification.numbering,
            **{key: getattr(specification, key) for key in ("observed", "latent", "skipped", "markers")},
            "levels": {name: levels for block in self.observations for name, levels in block.coding.levels.items()},
            "ranks": specification.ranked,
            "identified_by_prior": self.identified_by_prior,
            "defaults": specification.defaults.to_dict() if specification.defaults else None,
        }


def build_problem(
    model: Model | GraphLike, data: object, ignore: str | Sequence[str] | None = None, missing: Missing = None
) -> Problem:
    """Match a model to its data, and choose the prior."""
    model, data = model if isinstance(model, Model) else Model(model), as_samples(data, missing)
    specification, observations = observe(specify_model(model, data, ignore), data)
    for block in observations:
        if names := block.collinear_columns():
            cause = f"the joined columns {listing(names)} are exactly collinear, so an error variance would be zero"
            where = place(data[block.block.name] if isinstance(data, dict) else data)
            raise InputError(cause, "Leave one of them out of the model", where)
    specification.dummies = {name: distance for block in observations for name, distance in block.dummies.items()}
    prior = model_prior(model, specification, [block.moments for block in observations])
    return Problem(specification, observations, prior, inputs=(model, data, ignore))


def model_prior(model: Model, specification: Specification, moments: Sequence[Moments]) -> Prior:
    """A scale or a centre that the model gives for a variable holds in every group."""

    def in_groups(given: dict[str, float]) -> dict[str, float]:
        counterparts = specification.counterparts if specification.group else {}
        return {each: number for name, number in given.items() for each in counterparts.get(name, [name])}

    return choose_prior(specification, moments, in_groups(model.scales), in_groups(model.centres))
