"""`dmgpy power`: bias, coverage and power by simulation."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dmgpy.cli import options, screen
from dmgpy.errors import InputError
from dmgpy.files.options import Options


def register(app: typer.Typer) -> None:
    app.command()(power)


@options.with_options
def power(
    domain: options.Domain,
    truth: Annotated[Path | None, Option(metavar="FILE", help="The population: a model with every value.")] = None,
    from_fit: Annotated[bool, Option("--from-fit", help="The population is DOMAIN's finished run.")] = False,
    sizes: Annotated[str | None, Option("--n", metavar="N,N", help="The sample sizes.")] = None,
    clusters: Annotated[str | None, Option(metavar="N,N", help="With two levels: the numbers of clusters.")] = None,
    cluster_size: Annotated[
        str | None, Option(metavar="N,N-N", help="With two levels: the rows in a cluster, or their range.")
    ] = None,
    repetitions: Annotated[int, Option(metavar="N", help="Tables to simulate at each size.")] = 500,
    reach: Annotated[float | None, Option(metavar="POWER", help="Find the n that gives this power.")] = None,
    quantity: Annotated[str | None, Option("--for", metavar="NAME", help="What --reach is for, as X -> Y.")] = None,
    method: Annotated[str, Option(metavar="gibbs|ml", help="How to fit each table.")] = "gibbs",
    missing_rate: Annotated[
        str | None, Option(metavar="P|A=P,B=P", help="The share of values missing, in all columns or by column.")
    ] = None,
    missing_given: Annotated[
        str | None, Option(metavar="COLUMN", help="Values are missing more often where this column is high.")
    ] = None,
    table: Annotated[bool, Option("--table", help="Also write one simulated table, DOMAIN.simulated.csv.")] = False,
    *,
    given: Annotated[Options, options.Takes(("file", "data", "model"), without=("n",))],
    level: options.Level = 0.95,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Find bias, coverage and power by simulation.

    Simulates tables from --truth, or from the finished run, and fits DOMAIN's model to each. Needs no data, if `latent`
    lines name a graph's latents. Writes DOMAIN.power.json and the plot DOMAIN.power.svg.
    """
    from dmgpy.files.output import check_writable, with_suffix, write_bytes, write_csv, write_json
    from dmgpy.files.populations import from_finished_run, from_truth_file
    from dmgpy.mixed.power import study
    from dmgpy.report.plots import power_plot

    if from_fit == (truth is not None):
        cause = "two populations are given" if from_fit else "there is no population to simulate from"
        raise InputError(cause, "Give either --truth FILE, a model with every value, or --from-fit")
    model, population, prefix = from_truth_file(domain, given, truth) if truth else from_finished_run(domain, given)
    check_writable(prefix := out or prefix)
    with screen.progress_bar(quiet) as show:
        result = study.power(
            model,
            population,
            options.sample_sizes(sizes),
            repetitions,
            clusters=options.sample_sizes(clusters, "the numbers of clusters"),
            cluster_size=cluster_size or (),
            method=method,  # type: ignore[arg-type]
            level=level,
            reach=reach,
            for_=quantity,
            missing_rate=_rates(missing_rate),
            missing_given=missing_given,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=lambda n, done, total: show(f"n = {n:,}, repetition {done:,} of {total:,}", done, total),
        )
    summary = result.to_dict() | {"options": given.record()}
    written = [with_suffix(prefix, suffix) for suffix in (".power.json", ".power.svg")]
    write_json(written[0], summary)
    write_bytes(written[1], power_plot(result).encode())
    if table:
        written.append(with_suffix(prefix, ".simulated.csv"))
        write_csv(written[-1], result.simulate())

    screen.show(result, json, verbose, summary)
    screen.wrote(written, quiet)


def _rates(text: str | None) -> float | dict[str, float]:
    try:
        if text is None or "=" not in text:
            return float(text or 0)
        return {name.strip(): float(share) for name, share in (part.rsplit("=", 1) for part in text.split(","))}
    except ValueError:
        remedy = "Write a share such as 0.1, or shares by column such as y2=0.1,y3=0.3"
        raise InputError(f"the missing rate {text!r} cannot be read", remedy) from None
