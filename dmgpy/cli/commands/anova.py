"""`dmgpy anova`: chi-square difference tests between nested models."""

from dataclasses import replace
from pathlib import Path

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(anova)


@options.with_options
def anova(
    domains: options.Domains,
    *,
    given: options.ForModels,
    graphs: options.Graphs = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Test nested models by their chi-square differences.

    Fits each by maximum likelihood. The models must have the same rows and columns. Writes no file.
    """
    from dmgpy.files.domain import Domain
    from dmgpy.files.models import read_problem
    from dmgpy.files.output import to_json
    from dmgpy.mixed import analysis
    from dmgpy.mixed.fitting import fit_problem

    if graphs and len(domains) > 1:
        raise InputError("--graph is given with several domains", "Give one domain and its graphs, or only domains")
    choices: list[Path | None] = [*graphs] if graphs else [None]
    models = [Domain.find(domain, replace(given, graph=graph)) for domain in domains for graph in choices]
    with screen.progress_bar(quiet):
        fits = [fit_problem(read_problem(files)[0]) for files in models]
    result = analysis.anova(fits, names=[str(name) for name in graphs or domains])
    print(to_json(result.to_dict()) if json else result.to_text())
    screen.warn(result.warnings)
