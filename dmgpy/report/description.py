"""A mixed graph model in words, for the terminal and the page."""

from collections.abc import Mapping

from dmgpy.errors import listing
from dmgpy.mixed.model.defaults import describe_defaults
from dmgpy.mixed.problem import Problem

_HEADINGS = {
    "coefficient": "Coefficients",
    "covariance": "Error covariances",
    "variance": "Error variances",
    "intercept": "Intercepts",
}


def describe_problem(problem: Problem) -> dict[str, str]:
    """Which rows, columns, markers and prior are in use."""
    specification, sample = problem.specification, problem.sample
    markers = specification.markers

    def latent(name: str) -> str:
        if name in markers:
            return f"{name} (marker {markers[name]})"
        variance = specification.variance(name).value
        return f"{name} (variance {variance:g})" if variance else name

    rows = f"{sample.n:,}"
    if sample.values is None:
        rows += " (from a covariance matrix, so with no means)"
    if sample.n_missing:
        rows += f", with {sample.n_missing:,} missing cells"
    references = {name: levels[0] for name, levels in specification.covariates.levels.items()}
    return {
        "Rows": rows,
        "Columns": listing(specification.observed, 100),
        "Skipped": listing(specification.skipped, 100),
        "Ordinal": listing((f"{name} ({' < '.join(levels)})" for name, levels in sample.levels.items()), 100),
        "Dummies": listing(f"{name} (against {reference})" for name, reference in references.items()),
        "Latents": listing(map(latent, specification.latent), 100),
        **describe_defaults(specification),
        "Prior": problem.prior.description,
    }


def sections(problem: Problem) -> dict[str, list[str]]:
    """The names worth a line in a table, under their headings."""
    specification = problem.specification
    groups = {heading: specification.of_kind(kind) for kind, heading in _HEADINGS.items()}
    groups["Intercepts"] = [p for p in groups["Intercepts"] if not p.by_default and problem.sample.values is not None]
    names = {heading: [parameter.name for parameter in group] for heading, group in groups.items()}
    names["Thresholds"] = [parameter.name for parameter in specification.of_kind("threshold")]
    names["Defined"] = [definition.name for definition in specification.definitions]
    return {heading: section for heading, section in names.items() if section}


def hidden_names(problem: Problem) -> set[str]:
    """Unidentified quantities get no figure, unless dmgBayes's prior was asked to decide them."""
    return set() if problem.specification.degrees else set(problem.unidentified)


def describe_test(held_out: Mapping[str, float] | None) -> str:
    """From the `predictive_loglik` of a run's summary."""
    if not held_out:
        return ""
    return (
        f"predictive log-likelihood of {held_out['rows']:,} rows: sum {held_out['sum']:.3f} "
        f"(Monte Carlo error {held_out['mcse']:.2g}), mean {held_out['mean']:.4f}"
    )
