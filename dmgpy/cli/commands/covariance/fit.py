"""`dmgpy covariance fit`: estimate a covariance matrix that has zeros."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from dmgpy.cli import options, screen
from dmgpy.errors import listing
from dmgpy.tables import aligned, number

if TYPE_CHECKING:
    from dmgpy.covariance import CovarianceFit

MOST_ROWS_SHOWN = 100

Samples = Annotated[int | None, Argument(metavar="[N_SAMPLES]", help="Steps in all; by default, until convergence.")]
BurnIn = Annotated[int, Argument(metavar="[BURN_IN]", help="Steps to discard.")]
Step = Annotated[int, Argument(metavar="[STEP]", help="Keep every STEP-th.")]
Scale = Annotated[
    str | None,
    Option("--scale", metavar="NAME[:TAU]", help="U: diagonal (the default), trace, identity or zero, times TAU."),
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
    n_samples: Samples = None,
    burn_in: BurnIn = 0,
    step: Step = 1,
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
    """Estimate a covariance matrix that is zero at the missing edges of a bi-directed graph."""
    from dmgpy import covariance
    from dmgpy.cli.interruption import keeping_partial
    from dmgpy.covariance.fitting import log_columns
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_json
    from dmgpy.files.saved import COVARIANCE, FORMAT_VERSION
    from dmgpy.files.saving import save_run

    domain = Domain.find(path, given, out)
    provenance, statements, data = domain.provenance(), domain.read_statements(), domain.read_data()
    prefix = with_suffix(domain.prefix, ".covariance")
    check_writable(prefix)
    columns = log_columns(statements, data, given.ignore)
    with keeping_partial(prefix, columns), screen.chain_progress(quiet, verbose) as progress:
        result = covariance.fit(
            statements,
            data,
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
        write_json(written := f"{prefix}.{'ml' if estimator == 'ml' else 'estimate'}.json", summary)
    print(to_json(summary) if json else _fit_text(result))
    screen.warn(result.warnings)
    if not quiet:
        screen.note(f"Wrote {written}.")
    if result.converged is False and n_samples is None:
        raise typer.Exit(3)


def _fit_text(result: "CovarianceFit") -> str:
    from dmgpy.covariance.estimators import ESTIMATORS

    settings, run = result.options, result.run
    lines = [
        f"Rows: {result.n:,}. Edges: {result.graph.number_of_edges():,}.",
        f"Variables: {listing(result.graph)}." + f" Skipped: {listing(result.skipped)}." * bool(result.skipped),
    ]
    if result.prior:
        chosen = f"c = {settings['c']:.4g}, tau = {settings['tau']:.4g}"
        lines.append(f"Prior: {settings['prior']} ({chosen}). Order: {listing(result.prior.order)}.")
    lines.append(f"Estimate: {ESTIMATORS[settings['estimator']]} ({result.method}).")
    if run:
        verdict = {True: ", converged", False: ", not converged", None: ""}[run.converged]
        lines.append(f"Draws: {len(run.draws)} x {run.draws.shape[1]:,}, seed {run.seed}{verdict}.")
    lines += ["", _parameter_table(result), ""]
    if evidence := result.log_marginal_likelihood:
        error = f" +- {evidence.standard_error:.2g}" * bool(evidence.standard_error)
        lines.append(f"Log marginal likelihood: {evidence.value:.3f}{error} ({evidence.method}).")
    if result.df and result.deviance is not None:
        test = "too few rows for a chi-square test" if result.p_value is None else f"p = {result.p_value:.2g}"
        lines.append(f"Deviance at maximum likelihood: {result.deviance:.2f} on {result.df:,} df, {test}.")
    return "\n".join(lines).rstrip()


def _parameter_table(result: "CovarianceFit") -> str:
    parameters, tail = result.parameters, 50 * (1 - result.options.get("level", 0))
    titles = {"estimate": "estimate", "se": "se", "estimate_mcse": "MC error", "sd": "sd"}
    titles |= {"lower": f"{tail:g}%", "upper": f"{100 - tail:g}%"}
    figures = [key for key in titles if key in parameters and (key == "estimate" or parameters[key].any())]
    checks = {"ess_bulk": ("ESS", "{:,.0f}"), "rhat": ("R-hat", "{:.3f}")}
    checked = [key for key in checks if key in parameters and parameters[key].any()]
    rows = [
        [
            name,
            *(number(row[key], row.get("sd", row.get("se")) or None) for key in figures),
            *(checks[key][1].format(row[key]) for key in checked),
        ]
        for name, row in parameters.head(MOST_ROWS_SHOWN).to_dict("index").items()
    ]
    text = aligned(["parameter", *map(titles.__getitem__, figures), *(checks[key][0] for key in checked)], rows)
    hidden = len(parameters) - len(rows)
    return text + f"\n... and {hidden:,} more, which the JSON holds." * bool(hidden)
