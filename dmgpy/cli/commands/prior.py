"""`dmgpy prior`: what a prior expects of the data, and how much of a finished run it decided."""

from typing import TYPE_CHECKING, Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.tables import aligned, bounds_header, facts_text, fixed, number

if TYPE_CHECKING:
    import pandas as pd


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
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_csv
    from dmgpy.mixed.evidence.sensitivity import sensitivity
    from dmgpy.mixed.evidence.simulation import sample_prior
    from dmgpy.mixed.power_scaling import LEAST_DRAWS, conflict_warnings
    from dmgpy.sampling.diagnostics import check_level

    check_level(level)
    found = find_candidate(domain, given)
    problem, posterior = found.problem, found.posterior
    check_writable(prefix := with_suffix(out or found.files.prefix, ".prior"))
    with screen.progress_bar(quiet):
        predictive = sample_prior(problem, draws, seed, jobs, scheduler)
    write_mcmc(log := with_suffix(prefix, ".mcmc"), list(problem.columns.values()), [predictive.values])
    write_csv(rows := with_suffix(prefix, ".csv"), predictive.rows)

    expected, scaling = predictive.summary(level), sensitivity(posterior) if posterior else None
    warnings = [*problem.warnings, *predictive.warnings]
    if posterior:
        warnings += [*conflict_warnings(problem, posterior.run.draws), *posterior.run.warnings]
    if json:
        summary = {"command": "prior", "prior": problem.prior.description, "seed": predictive.seed, "level": level}
        summary["predictive"] = expected.reset_index().to_dict("records")
        summary["sensitivity"] = None if scaling is None else scaling.to_dict("index")
        print(to_json(summary | {"draws": draws, "warnings": warnings}))
    else:
        lines = problem.facts() | {"Draws": f"{draws:,} from the prior, seed {predictive.seed}"}
        parts = [facts_text(lines)]
        if not expected.empty:
            parts.append(_expected(expected, level))
        if scaling is not None and not scaling.empty:
            parts.append(_scaling(scaling))
        print("\n\n".join(parts))
    screen.warn(warnings)
    if not posterior:
        screen.note(f"To see how far the prior moves each estimate, run `dmgpy gibbs` first: {found.why}.")
    elif len(posterior.values) < LEAST_DRAWS:
        screen.note(f"To see how far the prior moves each estimate, keep at least {LEAST_DRAWS} draws.")
    if not quiet:
        screen.note(f"Wrote {log}, {rows}.")


def _expected(table: "pd.DataFrame", level: float) -> str:
    lower, upper = bounds_header(level)
    header = ["", "data", lower, "median", upper, "share below the data", "MC error"]
    rows = (
        [f"{what} of {name}", *map(number, row[:4]), *map(fixed, row[4:6])]
        for (name, what), row in zip(table.index, table.to_numpy(), strict=True)
    )
    return "What the prior expects\n" + aligned(header, rows)


def _scaling(table: "pd.DataFrame") -> str:
    figures = ["shift", "shift_mcse", "share", "share_mcse"]
    rows = (
        [str(name), *(number(row[key], row["sd"]) for key in ("mean", "sd"))]
        + [*(fixed(row[key], 2) for key in figures), row["diagnosis"]]
        for name, row in table.to_dict("index").items()
    )
    title = "Power scaling: the prior's shift of each mean, in standard deviations, and its share of the precision\n"
    return title + aligned(["", "mean", "sd", "shift", "MC error", "share", "MC error", ""], rows)
