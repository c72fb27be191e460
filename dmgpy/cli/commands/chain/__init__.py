"""`dmgpy chain`: Gaussian chain graphs and experimental design."""

import typer

from dmgpy.cli.commands.chain.bound import bound
from dmgpy.cli.commands.chain.design import design
from dmgpy.cli.commands.chain.fit import fit
from dmgpy.cli.commands.chain.simulate import simulate


def register(app: typer.Typer) -> None:
    chain = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command in (fit, bound, design, simulate):
        chain.command()(command)
    app.add_typer(chain, name="chain", help="Learn the network among responses to treatments, and design experiments.")
