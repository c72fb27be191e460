"""`dmgpy prior`: what a prior expects of the data, and how much of a finished run it decided."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen


def register(app: typer.Typer) -> None:
    app.command()(prior)


@options.with_options
def prior(
    domain: options.Domain,
    draws: Annotated[int, typer.Option("--draws", metavar="N", help="Draws to take from the prior.")] = 4000,
    *,
    given: options.ForModel,
    level: options.Level = 0.95,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Check a prior against the data.

    Draws from the prior, and writes the parameters to DOMAIN.prior.mcmc and a simulated row for each draw to
    DOMAIN.prior.csv. After `dmgpy gibbs`, also shows how far the prior moved each estimate.
    """
    from dmgpy.cli.candidates import find_candidate
    from dmgpy.files.mcmc import write_mcmc
    from dmgpy.files.models import read_problem
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_csv
    from dmgpy.mixed.evidence.sensitivity import sensitivity
    from dmgpy.mixed.evidence.simulation import sample_prior

    found = find_candidate(domain, given)
    problem, posterior, why = found.problem, found.posterior, found.why
    if problem.prior.is_retired:
        problem, posterior = read_problem(found.files)[0], None
        why = "the saved run has an earlier default prior, and these draws are from today's"
    check_writable(prefix := with_suffix(out or found.files.prefix, ".prior"))
    with screen.progress_bar(quiet):
        predictive = sample_prior(problem, draws, seed, jobs, scheduler, level)
    write_mcmc(log := with_suffix(prefix, ".mcmc"), list(problem.columns.values()), [predictive.values])
    write_csv(rows := with_suffix(prefix, ".csv"), predictive.rows)

    results = [predictive, sensitivity(posterior)] if posterior else [predictive]
    summary: dict[str, object] = {"sensitivity": None}
    for result in results:
        summary |= result.to_dict()
    summary["warnings"] = warnings = [warning for result in results for warning in result.warnings]
    print(to_json(summary) if json else "\n\n".join(filter(None, (result.to_text() for result in results))))
    screen.warn(warnings)
    if not posterior:
        screen.note(f"To see how far the prior moves each estimate, run `dmgpy gibbs` first: {why}.")
    screen.wrote([log, rows], quiet)
