"""`dmgpy compare`: models of the same data, side by side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import InputError, listing
from dmgpy.tables import aligned, facts_text

if TYPE_CHECKING:
    from dmgpy.cli.candidates import Candidate
    from dmgpy.mixed.evidence.comparison import Comparison
    from dmgpy.mixed.posterior import Posterior


def register(app: typer.Typer) -> None:
    app.command()(compare)


@options.with_options
def compare(
    domains: Annotated[list[Path], typer.Argument(metavar="DOMAIN...", help="Paths without their extensions.")],
    *,
    given: options.ForModels,
    graphs: Annotated[
        list[Path] | None, typer.Option("--graph", metavar="FILE", help="A model of the one DOMAIN's data; repeat it.")
    ] = None,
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
    columns. Writes DOMAIN.compare.json, for the first DOMAIN.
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
    warnings = [
        f"{name}: {text}"
        for name, candidate in zip(names, candidates, strict=True)
        for text in candidate.problem.warnings
    ]
    specification, sample = candidates[0].problem.specification, candidates[0].problem.sample
    models = [
        {
            "domain": name,
            **row,
            "reasons": reasons,
            "prior": candidate.problem.prior.description,
            "seed": posterior.run.seed,
        }
        for name, row, reasons, candidate, posterior in zip(
            names, result.table.to_dict("records"), result.reasons, candidates, posteriors, strict=True
        )
    ]
    summary = {"command": "compare", "n": sample.n, "variables": specification.observed, "reference": result.reference}
    summary |= {"models": models, "warnings": [*warnings, *result.warnings]}
    write_json(path := with_suffix(prefix, ".compare.json"), summary)

    described = list(dict.fromkeys(candidate.problem.prior.description for candidate in candidates))
    each = "; ".join(f"{model['domain']}: {model['prior']}" for model in models)
    lines = {"Rows": f"{sample.n:,}", "Columns": listing(specification.observed, 100)}
    lines |= {"Skipped": listing(specification.skipped, 100), "Prior": each if len(described) > 1 else described[0]}
    print(to_json(summary) if json else "\n\n".join([facts_text(lines), *_describe(result)]))
    screen.warn([*warnings, *result.warnings])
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
            runs.save_posterior(candidate.files, candidate.provenance, posterior, runs.run_summary(posterior, 0.95))
        yield posterior


def _describe(result: "Comparison") -> Iterator[str]:
    rows = list(zip(result.table.index, result.table.to_dict("records"), strict=True))

    def cell(row: dict, key: str, error: str | None = None, digits: int = 2) -> str:
        if math.isnan(row[key]):
            return "none"
        return f"{row[key]:.{digits}f}" + (f" ({row[error]:.{digits}f})" if error and row[error] > 0 else "")

    if result.reference is not None:
        factors = [f"log_bayes_factor{suffix}" for suffix in ("", "_weaker", "_stronger")]
        header = ["", "log marginal likelihood", "log Bayes factor", "weaker prior", "stronger prior", "probability"]
        lines = (
            [
                name,
                cell(row, "log_marginal_likelihood", "standard_error", 3),
                *(cell(row, key, f"{key}_mcse") for key in factors),
                cell(row, "probability", "probability_mcse", 3),
            ]
            for name, row in rows
        )
        yield f"Evidence, relative to {result.reference}, with Monte Carlo errors in brackets\n" + aligned(
            header, lines
        )
    if result.table["elpd_loo"].notna().any():
        header = ["", "elpd LOO", "MC error", "difference", "parameters", "elpd WAIC", "MC error"]
        lines = (
            [
                name,
                cell(row, "elpd_loo", "elpd_loo_se"),
                cell(row, "elpd_loo_mcse"),
                cell(row, "elpd_diff", "elpd_diff_se"),
                cell(row, "p_loo", digits=1),
                cell(row, "elpd_waic", "elpd_waic_se"),
                cell(row, "elpd_waic_mcse"),
            ]
            for name, row in rows
        )
        yield "Prediction of rows left out, with standard errors over rows in brackets\n" + aligned(header, lines)
    if result.notes:
        yield "\n".join(result.notes)
