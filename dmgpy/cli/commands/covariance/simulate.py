"""`dmgpy covariance simulate`: compare the risks of estimators."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dmgpy.cli import options, screen
from dmgpy.cli.commands.covariance.fit import Shrink
from dmgpy.errors import InputError
from dmgpy.files.options import Options

Truth = Annotated[
    Path | None,
    Argument(metavar="[DOMAIN]", help="DOMAIN.cov is the true Sigma; by default, Khare and Rajaratnam's table 1."),
]
Sigma = Annotated[Path | None, Option("--sigma", metavar="FILE", help="A matrix to use in place of DOMAIN.cov.")]
Sizes = Annotated[str | None, Option("--sizes", "--n", metavar="N,N", help="The rows in a simulated data set.")]
Scales = Annotated[str | None, Option("--scale", metavar="NAME,NAME", help="Scales to compare, as in `fit`.")]
Alphas = Annotated[str | None, Option("--alpha", metavar="SHAPE,SHAPE", help="Shapes to compare, as in `fit`.")]
Loss = Annotated[str, Option("--loss", metavar="NAME", help="squared, entropy, precision or stein.")]
Runs = Annotated[int | None, Option("--runs", metavar="N", help="Data sets of each size; 10,000, or fewer if slow.")]
Sweeps = Annotated[int, Option("--sweeps", metavar="N", help="Gibbs sweeps for an estimate with no closed form.")]


def simulate(
    path: Truth = None,
    sigma: Sigma = None,
    graph: options.Graph = None,
    sizes: Sizes = None,
    scales: Scales = None,
    alphas: Alphas = None,
    shrink: Shrink = None,
    loss: Loss = "squared",
    runs: Runs = None,
    sweeps: Sweeps = 1000,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Compare the risks of estimators on data sets that are simulated from a known covariance matrix."""
    from dmgpy import covariance
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, with_suffix, write_csv
    from dmgpy.files.tables import read_matrix

    truth = statements = None
    if source := path or sigma:
        domain = Domain.find(source, Options(data=sigma, graph=graph, n=2), out)  # with an n, the data is a matrix
        if "data" not in domain.paths:
            raise InputError(f"there is no {domain.stem}.cov", "Put the true covariance matrix there, or give --sigma")
        truth, out = read_matrix(domain.paths["data"]), domain.prefix
        statements = domain.read_statements() if "graph" in domain.paths else None
    elif graph:
        raise InputError("a graph is given without a covariance matrix", "Give DOMAIN or --sigma")
    if out:
        check_writable(out)
    with screen.progress_bar(quiet) as show:
        study = covariance.simulate(
            truth,
            statements,
            sizes=options.sample_sizes(sizes),
            scales=_items(scales),
            alphas=_items(alphas),
            shrink=shrink,
            loss=loss,
            runs=runs,
            sweeps=sweeps,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=lambda done, total: show("simulating", done, total),
        )
    screen.show(study, json, verbose)
    if out:
        write_csv(written := with_suffix(out, ".covariance.risks.csv"), study.table.reset_index())
        screen.wrote([written], quiet)


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]
