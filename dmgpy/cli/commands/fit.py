"""`dmgpy fit`: quick estimates of a mixed graph model."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen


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
    from dmgpy.files.output import check_writable, with_suffix, write_json
    from dmgpy.files.saved import FIT, GIBBS
    from dmgpy.files.saving import retire_derived
    from dmgpy.mixed.fitting import fit_problem
    from dmgpy.sampling.diagnostics import check_level

    check_level(level)
    files = Domain.find(domain, given, out)
    provenance = files.provenance()
    problem, _ = read_problem(files)
    check_writable(files.prefix)
    with screen.progress_bar(quiet):
        result = fit_problem(problem, method, seed, level)  # type: ignore[arg-type]
    summary = result.to_dict() | provenance | {"options": given.record()}
    write_json(path := with_suffix(files.prefix, FIT.summary), summary)
    if not with_suffix(files.prefix, GIBBS.summary).is_file():  # else the tables are taken to be that run's
        retire_derived(files.prefix, FIT)

    screen.show(result, json, verbose, summary)
    screen.wrote([path], quiet)
    if not result.converged:
        raise typer.Exit(3)
