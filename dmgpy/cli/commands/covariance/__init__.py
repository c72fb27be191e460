"""`dmgpy covariance`: sparse covariance matrices under Wishart priors with a shape for each vertex."""

import typer

from dmgpy.cli.commands.covariance.fit import fit
from dmgpy.cli.commands.covariance.simulate import simulate


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    group.command()(fit)
    group.command()(simulate)
    app.add_typer(group, name="covariance", help="Estimate a covariance matrix that has zeros; compare estimators.")
