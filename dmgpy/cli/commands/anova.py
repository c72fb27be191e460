"""`dmgpy anova`: chi-square difference tests between nested models."""

import typer

from dmgpy.cli import options, screen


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
    from dmgpy.mixed import analysis
    from dmgpy.mixed.fitting import fit_problem

    models = [Domain.find(*model) for model in options.each_model(domains, graphs, given)]
    with screen.progress_bar(quiet):
        fits = [fit_problem(read_problem(files)[0]) for files in models]
    result = analysis.anova(fits, names=[str(name) for name in graphs or domains])
    screen.show(result, json)
