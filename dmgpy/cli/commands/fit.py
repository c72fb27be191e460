"""`dmgpy fit`: quick estimates of a mixed graph model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dmgpy.cli import options, screen
from dmgpy.tables import aligned, bounds_header, error_text, facts_text, fixed, number

if TYPE_CHECKING:
    from dmgpy.mixed.fitting import Fit

_STATISTICS = ("method", "converged", "seed", "loglik", "chisq", "df", "pvalue", "rmsea", "aic", "bic", "n_parameters")


def register(app: typer.Typer) -> None:
    app.command()(fit)


@options.with_options
def fit(
    domain: options.Domain,
    method: Annotated[str, typer.Option("--method", metavar="ml|map|variational", help="How to estimate.")] = "ml",
    *,
    given: options.ForModel,
    level: options.Level = 0.95,
    seed: options.Seed = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Estimate a structural equation model without sampling.

    `ml` is maximum likelihood, with standard errors and the chi-square test; `map` the posterior mode; `variational`
    a Gaussian approximation to the posterior, which also takes ordinal columns. Writes DOMAIN.fit.json.
    """
    from dmgpy.files.domain import Domain
    from dmgpy.files.models import read_problem
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_json
    from dmgpy.mixed.fitting import fit_problem
    from dmgpy.sampling.diagnostics import check_level

    check_level(level)
    files = Domain.find(domain, given, out)
    provenance = files.provenance()
    problem, _ = read_problem(files)
    check_writable(files.prefix)
    with screen.progress_bar(quiet):
        result = fit_problem(problem, method, seed)  # type: ignore[arg-type]
    summary = _summary(result, level) | provenance | {"options": given.record()}
    write_json(path := with_suffix(files.prefix, ".fit.json"), summary)

    print(to_json(summary) if json else _describe(result, summary, verbose > 0))
    screen.warn(result.warnings)
    if not quiet:
        screen.note(f"Wrote {path}.")
    if not result.converged:
        raise typer.Exit(3)


def _summary(result: "Fit", level: float) -> dict[str, Any]:
    from dmgpy.files.output import matrix_json

    specification, sample, trust = result.problem.specification, result.problem.sample, result.trust
    return {
        "command": "fit",
        **{key: getattr(result, key) for key in _STATISTICS},
        "trust": trust and asdict(trust) | {"verdict": trust.verdict},
        "n": sample.n,
        "missing_cells": sample.n_missing,
        "variables": specification.numbering,
        **{key: getattr(specification, key) for key in ("observed", "latent", "skipped", "markers")},
        "unidentified": result.unidentified,
        "boundary": result.boundary,
        "level": level,
        "parameters": result.summary(level).to_dict("index"),
        "implied_covariance": matrix_json(result.implied_covariance),
        "warnings": result.warnings,
    }


def _describe(result: "Fit", summary: Mapping[str, Any], in_full: bool) -> str:
    from dmgpy.report.description import describe_problem

    lines = describe_problem(result.problem) | result.facts()
    if result.method == "ml":
        del lines["Prior"]
    header = ["", "estimate", "se" if result.method == "ml" else "sd", *bounds_header(summary["level"]), "standardised"]
    if result.mcse is not None:
        header.append("MC error")
    parts = [facts_text(lines), aligned(header, _rows(result, summary["parameters"]))]
    if in_full:
        matrix = summary["implied_covariance"]
        cells = ([name, *map(number, row.values())] for name, row in matrix.items())
        parts.append("Implied covariance\n" + aligned(["", *matrix], cells))
    return "\n\n".join(parts)


def _rows(result: "Fit", parameters: Mapping[str, Mapping[str, float]]) -> Iterator[list[str]]:
    from dmgpy.report.description import sections

    given = {parameter.name for parameter in result.problem.specification.parameters if parameter.value is not None}
    unidentified = set(result.unidentified)
    for heading, names in sections(result.problem).items():
        yield [heading]
        for name in names:
            row, standardized = parameters[name], fixed(parameters[name]["standardized"])
            if not math.isfinite(row["estimate"]):
                cells = ["unidentified" if name in unidentified else "undefined"]
            elif name in given or name in result.boundary:
                cells = [f"{row['estimate']:.6g}", "fixed" if name in given else "boundary", "", "", standardized]
            else:
                cells = [number(row[key], row["se"]) for key in ("estimate", "se", "lower", "upper")]
                cells.append(standardized)
                if result.mcse is not None:
                    cells.append(error_text(row["mcse"]))
            yield [f"  {name}", *cells]
