"""A mixed graph model and its posterior, as text."""

from collections.abc import Iterator, Mapping
from textwrap import fill
from typing import Any

from dmgpy.cli.screen import figure, table
from dmgpy.errors import listing
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem

SMALL_MATRIX = 12
_HEADINGS = {
    "coefficient": "Coefficients",
    "covariance": "Error covariances",
    "variance": "Error variances",
    "intercept": "Intercepts",
}


def facts(lines: Mapping[str, str]) -> str:
    """Labelled lines, leaving out the empty ones."""
    indent = " " * 10
    wrap = {"width": 110, "subsequent_indent": indent, "break_long_words": False, "break_on_hyphens": False}
    return "\n".join(fill(text, initial_indent=label.ljust(10), **wrap) for label, text in lines.items() if text)  # type: ignore[arg-type]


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


def describe_run(posterior: Posterior, summary: Mapping[str, Any], in_full: bool) -> str:
    problem, run = posterior.problem, posterior.run
    verdict = {True: "converged", False: "NOT CONVERGED", None: "one chain cannot show convergence"}[run.converged]
    chains = f"{summary['chains']} chains" if summary["chains"] > 1 else "1 chain"
    lines = describe_problem(problem)
    lines["Run"] = f"{chains} of {run.steps:,} steps, {summary['draws']:,} draws, seed {run.seed}: {verdict}"
    if held_out := summary["predictive_loglik"]:
        error = held_out["mcse"]
        lines["Test"] = (
            f"predictive log-likelihood of {held_out['rows']:,} rows: sum {held_out['sum']:.3f} "
            f"(Monte Carlo error {error:.2g}), mean {held_out['mean']:.4f}"
        )
    tail = 50 * (1 - summary["level"])
    header = ["", "mean", "MC error", "sd", f"{tail:g}%", f"{100 - tail:g}%", "standardised", "ESS", "R-hat"]
    parts = [facts(lines), table(header, _rows(problem, summary["parameters"], len(header)))]

    covariance, errors = posterior.implied_covariance, posterior.implied_covariance_mcse.to_numpy()
    if len(covariance) <= SMALL_MATRIX or in_full:
        values = covariance.to_numpy()
        worst = (errors / (values.diagonal()[:, None] * values.diagonal()) ** 0.5).max()
        rows = ([name, *map(figure, row)] for name, row in zip(covariance.index, values, strict=True))
        title = f"Implied covariance: posterior mean, with Monte Carlo errors of at most {worst:.1g} as correlations"
        parts.append(title + "\n" + table(["", *covariance.columns], rows))
    else:
        parts.append("The implied covariance is in the summary file; -v prints it.")
    return "\n\n".join(parts)


def _rows(problem: Problem, parameters: Mapping[str, Mapping[str, float]], width: int) -> Iterator[list[str]]:
    fixed = {parameter.name for parameter in problem.specification.parameters if parameter.value is not None}
    hidden = set() if problem.specification.degrees else set(problem.unidentified)
    for heading, names in sections(problem).items():
        yield [heading, *[""] * (width - 1)]
        for name in names:
            own, standardized = parameters[name], f"{parameters[name]['standardized']:.3f}".replace("nan", "")
            if name in hidden:
                cells = ["unidentified"]
            elif name in fixed:
                cells = [f"{own['mean']:g}", "", "fixed", "", "", standardized]
            else:
                cells = [figure(own[key], own["sd"]) for key in ("mean", "sd", "lower", "upper")]
                cells.insert(1, f"{own['mcse']:.2g}".replace("nan", ""))
                cells += [
                    standardized,
                    *(f.replace("nan", "") for f in (f"{own['ess_bulk']:.0f}", f"{own['rhat']:.3f}")),
                ]
            yield [f"  {name}", *cells, *[""] * (width - 1 - len(cells))]
