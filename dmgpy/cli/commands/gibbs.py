"""`dmgpy gibbs`: sample the posterior of a mixed graph model."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import listing


def register(app: typer.Typer) -> None:
    app.command()(gibbs)


@options.with_options
def gibbs(
    domain: options.Domain,
    n_samples: options.Samples = None,
    burn_in: options.BurnIn = 0,
    step: options.Step = 1,
    *,
    given: options.ForModel,
    latents: Annotated[bool, typer.Option("--latents", help="Also write draws of each row's latents.")] = False,
    latent_draws: Annotated[
        int | None,
        typer.Option("--latent-draws", metavar="N", help="How many: up to 200, or all with N_SAMPLES."),
    ] = None,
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
    """Sample the posterior of a structural equation model.

    Reads DOMAIN.train, DOMAIN.graph and, if present, DOMAIN.priors and DOMAIN.test. Runs four chains until they
    converge or, given N_SAMPLES, one chain of that length. Writes DOMAIN.mcmc and DOMAIN.summary.json.
    """
    from dmgpy.cli.interruption import keeping_partial
    from dmgpy.files import runs
    from dmgpy.files.domain import Domain
    from dmgpy.files.latents import LatentLog
    from dmgpy.files.models import read_problem
    from dmgpy.files.output import check_writable, to_json, with_suffix
    from dmgpy.mixed.posterior import sample_posterior
    from dmgpy.sampling.chains import RunLength
    from dmgpy.sampling.diagnostics import check_level

    length = RunLength(n_samples, burn_in, step, chains, ess)
    check_level(level)
    files = Domain.find(domain, given, out)
    provenance = files.provenance()
    problem, data = read_problem(files)
    test = files.read_test(data)
    del data  # a large table is not held while sampling
    if test is not None and (ranked := problem.specification.ranked):
        screen.warn([f"The held-out rows are not scored: {listing(ranked)} is ranked, so no row has a density."])
        test = None
    if test is not None:
        problem.code(test)  # a fault in it should not wait for the end of the run
    latent_log = LatentLog.plan(problem, length, latent_draws) if latents or latent_draws is not None else None
    check_writable(files.prefix)
    screen.warn(problem.warnings)
    if latent_log and not quiet:
        size = f"{latent_log.draws:,} draws of {latent_log.rows:,} rows, about {latent_log.megabytes:,.1f} MB"
        screen.note(f"The latents will be {size}; --latent-draws changes that.")

    with keeping_partial(files.prefix, problem.columns.values()), screen.chain_progress(quiet, verbose) as report:
        posterior = sample_posterior(problem, length, seed, jobs, scheduler, report)
    with keeping_partial(files.prefix, problem.columns.values(), list(posterior.run.draws)):
        posterior.level, posterior.held_out = level, None if test is None else posterior.predictive_loglik(test)
        summary = runs.save_posterior(files, provenance, posterior)
    written = [with_suffix(files.prefix, suffix) for suffix in (".mcmc", ".summary.json")]
    if latent_log:
        written.append(with_suffix(files.prefix, ".latents.mcmc"))
        latent_log.write(written[-1], posterior)

    print(to_json(summary) if json else posterior.to_text(verbose > 0))
    screen.warn(posterior.warnings[len(problem.warnings) :])
    screen.wrote(written, quiet)
    if n_samples is None and posterior.run.warnings:
        raise typer.Exit(3)
