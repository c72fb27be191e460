"""`dmgpy compare`: models of the same data, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import InputError

if TYPE_CHECKING:
    from dmgpy.cli.candidates import Candidate
    from dmgpy.mixed.posterior import Posterior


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
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_json
    from dmgpy.mixed.evidence import comparison
    from dmgpy.sampling.chains import RunLength, choose_seed

    if graphs and len(domains) > 1:
        raise InputError("--graph is given with several domains", "Give one domain and its graphs, or only domains")
    RunLength(ess=ess)
    choices: list[Path | None] = [*graphs] if graphs else [None]
    candidates = [find_candidate(domain, replace(given, graph=graph)) for domain in domains for graph in choices]
    names = [str(candidate.files.prefix) for candidate in candidates]
    names = [
        str(candidate.files.paths["graph"]) if names.count(name) > 1 else name
        for candidate, name in zip(candidates, names, strict=True)
    ]
    comparison.align(names, [candidate.problem for candidate in candidates])
    check_writable(prefix := out or domain_stem(domains[0]))

    seed = None if seed is None else choose_seed(seed)
    posteriors = list(_posteriors(names, candidates, ess, seed, jobs, scheduler, quiet, verbose))
    with screen.progress_bar(quiet) as show:
        show("comparing", 0, 1)
        result = comparison.compare(posteriors, names=names, seed=seed, jobs=jobs, scheduler=scheduler)
    write_json(path := with_suffix(prefix, ".compare.json"), content := result.to_dict())
    print(to_json(content) if json else result.to_text())
    screen.warn(result.warnings)
    if not quiet:
        screen.note(f"Wrote {path}.")
    if any(
        candidate.posterior is None and posterior.run.warnings
        for candidate, posterior in zip(candidates, posteriors, strict=True)
    ):
        raise typer.Exit(3)


def _posteriors(
    names: Sequence[str],
    candidates: Sequence["Candidate"],
    ess: float,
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
    from dmgpy.sampling.chains import RunLength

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
            posterior = sample_posterior(candidate.problem, RunLength(ess=ess), seed, jobs, scheduler, report)
        if saving:
            runs.save_posterior(candidate.files, candidate.provenance, posterior)
        yield posterior
