"""A mixed graph model in words, for the terminal and the page."""

from collections.abc import Mapping

from dmgpy.errors import listing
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
        fixed = specification.variance(name).value
        return (
            f"{name} (marker {markers[name]})"
            if name in markers
            else name + f" (variance {fixed or 0:g})" * bool(fixed)
        )

    source = " (from a covariance matrix, so with no means)" * (sample.values is None)
    return {
        "Rows": f"{sample.n:,}{source}" + f", with {sample.n_missing:,} missing cells" * bool(sample.n_missing),
        "Columns": listing(specification.observed, 100),
        "Skipped": listing(specification.skipped, 100),
        "Ordinal": listing((f"{name} ({' < '.join(levels)})" for name, levels in sample.levels.items()), 100),
        "Dummies": listing(f"{name} (against {own[0]})" for name, own in specification.covariates.levels.items()),
        "Latents": listing(map(latent, specification.latent), 100),
        "Prior": problem.prior.description,
    }


def sections(problem: Problem) -> dict[str, list[str]]:
    """The names worth a line in a table, under their headings."""
    specification = problem.specification
    groups = {heading: specification.of_kind(kind) for kind, heading in _HEADINGS.items()}
    groups["Intercepts"] = [p for p in groups["Intercepts"] if not p.by_default and problem.sample.values is not None]
    names = {heading: [parameter.name for parameter in group] for heading, group in groups.items()}
    names["Thresholds"] = [name for own in problem.thresholds.values() for name in own]
    names["Defined"] = [definition.name for definition in specification.definitions]
    return {heading: own for heading, own in names.items() if own}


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
