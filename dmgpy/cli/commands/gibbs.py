"""`dmgpy gibbs`: sample the posterior of a mixed graph model."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(gibbs)


def gibbs(
    domain: options.Domain,
    n_samples: Annotated[
        int | None, typer.Argument(metavar="N_SAMPLES", help="Steps in all, for a run of fixed length.")
    ] = None,
    burn_in: Annotated[int, typer.Argument(metavar="BURN_IN", help="Steps to discard first.")] = 0,
    step: Annotated[int, typer.Argument(metavar="STEP", help="Keep every STEP-th.")] = 1,
    data: options.Data = None,
    n: options.Rows = None,
    graph: options.Graph = None,
    priors: options.Priors = None,
    ignore: options.Ignore = None,
    ordinal: options.Ordinal = None,
    std_lv: options.StdLv = False,
    latents: Annotated[bool, typer.Option("--latents", help="Also write each row's latents at each draw.")] = False,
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
    from dmgpy.cli.estimates import describe_run
    from dmgpy.cli.interruption import keeping_partial
    from dmgpy.files import models, runs
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, to_json
    from dmgpy.mixed.posterior import sample_posterior
    from dmgpy.sampling.chains import RunLength
    from dmgpy.sampling.diagnostics import check_level

    length = RunLength(n_samples, burn_in, step, chains, ess)
    check_level(level)
    files = Domain.find(domain, data=data, graph=graph, priors=priors, n=n, out=out)
    inputs, model_options = files.inputs(), models.ModelOptions(ignore, ordinal, std_lv)
    problem, test = models.read_problem(files, model_options), files.read_test()
    if test is not None:
        problem.code(test)  # a fault in it should not wait for the end of the run
    if latents and not problem.specification.latent:
        raise InputError("the model has no latent variable", "Leave out --latents")
    if latents:
        problem.sample.rows("latent values")
    check_writable(files.prefix)
    screen.warn(problem.warnings)

    with keeping_partial(files.prefix, problem.columns.values()), screen.chain_progress(quiet, verbose) as report:
        posterior = sample_posterior(problem, length, seed, jobs, scheduler, report)
    with keeping_partial(files.prefix, problem.columns.values(), list(posterior.run.draws)):
        summary = runs.run_summary(posterior, level, None if test is None else posterior.predictive_loglik(test))
        summary, backup = runs.save_posterior(files, inputs, model_options, posterior, summary)
    written = [f"{files.prefix}.mcmc", f"{files.prefix}.summary.json"]
    written += [str(runs.save_latents(files.prefix, posterior))] if latents else []

    print(to_json(summary) if json else describe_run(posterior, summary, verbose > 0))
    screen.warn(posterior.warnings[len(problem.warnings) :])
    if backup:
        screen.note(f"The earlier log, which dmgpy did not write, is now {backup}.")
    if not quiet:
        screen.note(f"Wrote {', '.join(written)}.")
    if n_samples is None and posterior.run.warnings:
        raise typer.Exit(3)
