"""`dmgpy covariance fit`: estimate a covariance matrix that has zeros."""

from typing import Annotated

import typer
from typer import Option

from dmgpy.cli import options, screen

Scale = Annotated[
    str | None,
    Option("--scale", metavar="NAME[:TAU]", help="U: residual, diagonal, trace, identity or zero, times TAU."),
]
Alpha = Annotated[
    str | None,
    Option("--alpha", metavar="SHAPE", help="The shapes: alpha1:C, alpha2:C, star:C, reference or empirical."),
]
Shrink = Annotated[str | None, Option("--shrink", metavar="A,B", help="The variables that star:C shrinks harder.")]
Estimator = Annotated[
    str, Option("--estimator", metavar="NAME", help="mean, precision, stein, mode, mode-ld, or ml (on any graph).")
]
Order = Annotated[str | None, Option("--order", metavar="A,B", help="An elimination order; by default one is found.")]
Draws = Annotated[bool | None, Option("--draws/--no-draws", help="Sample, or not, where the estimate needs no draws.")]
Evidence = Annotated[bool, Option("--marginal-likelihood", help="Estimate it where it has no closed form.")]
Restarts = Annotated[int | None, Option("--restarts", metavar="N", help="Random starts in the search for a maximum.")]


@options.with_options
def fit(
    path: options.Domain,
    n_samples: options.Samples = None,
    burn_in: options.BurnIn = 0,
    step: options.Step = 1,
    *,
    given: options.ForGraph,
    scale: Scale = None,
    alpha: Alpha = None,
    shrink: Shrink = None,
    estimator: Estimator = "mean",
    order: Order = None,
    draws: Draws = None,
    marginal_likelihood: Evidence = False,
    restarts: Restarts = None,
    chains: options.Chains = None,
    ess: options.Ess = 1000,
    level: options.Level = 0.95,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Estimate a covariance matrix that is zero at the missing edges of a bi-directed graph.

    Writes it to DOMAIN.covariance.estimate.cov (or .ml.cov), and scores it on DOMAIN.test if there is one.
    """
    from dmgpy import covariance
    from dmgpy.cli.interruption import keeping_partial
    from dmgpy.covariance.fitting import log_columns
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, with_suffix, write_estimate
    from dmgpy.files.saved import COVARIANCE, COVARIANCE_ESTIMATE, COVARIANCE_ML, FORMAT_VERSION
    from dmgpy.files.saving import save_run, save_summary

    domain = Domain.find(path, given, out)
    provenance, statements, data = domain.provenance(), domain.read_statements(), domain.read_data()
    prefix = with_suffix(domain.prefix, ".covariance")
    check_writable(prefix)
    columns = log_columns(statements, data, given.ignore)
    with keeping_partial(prefix, columns), screen.chain_progress(quiet, verbose) as progress:
        result = covariance.fit(
            statements,
            data,
            test=domain.read_test(data),
            scale=scale,
            alpha=alpha,
            shrink=shrink,
            estimator=estimator,
            order=order,
            ignore=given.ignore,
            draws=draws,
            n_samples=n_samples,
            burn_in=burn_in,
            step=step,
            chains=chains,
            ess=ess,
            level=level,
            marginal_likelihood=marginal_likelihood,
            restarts=restarts,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )

    summary = result.to_dict() | {"options": result.options | given.about("data")} | provenance
    if result.run:
        with keeping_partial(prefix, columns, draws_made := list(result.run.draws)):
            summary = save_run(domain.prefix, COVARIANCE, columns, draws_made, summary)
        written = f"{prefix}.mcmc and {prefix}.summary.json"
    else:  # under another name, as the summary belongs to the draws beside it
        summary = {"format_version": FORMAT_VERSION, **summary}
        written = str(save_summary(domain.prefix, COVARIANCE_ML if estimator == "ml" else COVARIANCE_ESTIMATE, summary))
    matrix = write_estimate(with_suffix(prefix, ".ml" if estimator == "ml" else ".estimate"), result.estimate)
    screen.show(result, json, verbose, summary)
    if not quiet:
        screen.note(f"Wrote {written}, and the estimate to {matrix}.")
    if result.converged is False and n_samples is None:
        raise typer.Exit(3)
