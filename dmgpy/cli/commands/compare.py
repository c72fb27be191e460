"""`dmgpy compare`: models of the same data, side by side."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from dmgpy.cli import options, screen

if TYPE_CHECKING:
    from dmgpy.cli.candidates import Candidate
    from dmgpy.mixed.posterior import Posterior
    from dmgpy.sampling.chains import RunLength


def register(app: typer.Typer) -> None:
    app.command()(compare)


@options.with_options
def compare(
    domains: options.Domains,
    *,
    given: options.ForModels,
    graphs: options.Graphs = None,
    ess: options.Ess = 1000,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Compare models by Bayes factors and cross-validation.

    Reads each model's finished run back, and samples those that have none. The models must have the same rows and
    outcomes, and are scored given their covariates. Writes DOMAIN.compare.json, for the first DOMAIN.
    """
    from dmgpy.cli.candidates import find_candidate
    from dmgpy.files.domain import domain_stem
    from dmgpy.files.output import check_writable, with_suffix, write_json
    from dmgpy.mixed.evidence import comparison
    from dmgpy.sampling.chains import RunLength, choose_seed

    length = RunLength(ess=ess)
    candidates = [find_candidate(*model) for model in options.each_model(domains, graphs, given)]
    names = [str(candidate.files.prefix) for candidate in candidates]
    names = [
        str(candidate.files.paths["graph"]) if names.count(name) > 1 else name
        for candidate, name in zip(candidates, names, strict=True)
    ]
    comparison.align(names, [candidate.problem for candidate in candidates])
    check_writable(prefix := out or domain_stem(domains[0]))

    seed = None if seed is None else choose_seed(seed)
    posteriors = list(_posteriors(names, candidates, length, seed, jobs, scheduler, quiet, verbose))
    with screen.progress_bar(quiet) as show:
        show("comparing", 0, 1)
        result = comparison.compare(posteriors, names=names, seed=seed, jobs=jobs, scheduler=scheduler)
    write_json(path := with_suffix(prefix, ".compare.json"), content := result.to_dict())
    screen.show(result, json, summary=content)
    screen.wrote([path], quiet)
    if any(
        candidate.posterior is None and posterior.run.warnings
        for candidate, posterior in zip(candidates, posteriors, strict=True)
    ):
        raise typer.Exit(3)


def _posteriors(
    names: Sequence[str],
    candidates: Sequence["Candidate"],
    length: "RunLength",
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    quiet: bool,
    verbose: int,
) -> Iterator["Posterior"]:
    """Sample what has no run, and save it as `gibbs` would."""
    from dmgpy.cli.interruption import keeping_partial
    from dmgpy.files import runs
    from dmgpy.files.output import check_writable
    from dmgpy.mixed.posterior import sample_posterior

    taken = {candidate.files.prefix.resolve() for candidate in candidates if candidate.posterior}
    for name, candidate in zip(names, candidates, strict=True):
        if candidate.posterior:
            yield candidate.posterior
            continue
        prefix = candidate.files.prefix
        if saving := candidate.may_save and prefix.resolve() not in taken:
            taken.add(prefix.resolve())
            check_writable(prefix)
        screen.note(f"Sampling {name}: {candidate.why}.")
        with (
            keeping_partial(prefix, candidate.problem.columns.values()),
            screen.chain_progress(quiet, verbose) as report,
        ):
            posterior = sample_posterior(candidate.problem, length, seed, jobs, scheduler, report)
        if saving:
            runs.save_posterior(candidate.files, candidate.provenance, posterior)
        yield posterior
