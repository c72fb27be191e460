"""The command line: the only code that prints, shows progress or exits."""

import gc
import io
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Annotated

import typer

from dmgpy.cli import commands, screen
from dmgpy.errors import InputError

INTERRUPTED = 130


class _Notices(logging.Handler):
    """Says what became of earlier files, whichever command moved them."""

    def emit(self, record: logging.LogRecord) -> None:
        screen.note(record.getMessage())


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"dmgpy {metadata.version('dmgpy')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Bayesian inference in Gaussian graph models. To start: dmgpy example democracy && dmgpy gibbs democracy"""


@cache
def _command() -> Callable[..., object]:
    """All the commands as one. Typer takes longer to build it than most of them take to run."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in sorted(pkgutil.iter_modules(commands.__path__), key=lambda module: module.name != "gibbs"):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return typer.main.get_command(app)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. The exit status is 0 when done, 2 on bad input and 3 when an automatic run does not converge."""
    logger, handler = logging.getLogger("dmgpy.files"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        _command()(arguments, prog_name="dmgpy")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        logger.removeHandler(handler)


def run() -> None:
    """`main`, as a whole process."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so a job's time limit keeps the draws
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # work is parallel by chain, and idle BLAS threads spin
    gc.set_threshold(700_000)  # imports make about so many objects, and no garbage
    try:
        main()
    except SystemExit as stop:
        if stop.code == INTERRUPTED:  # do not wait for a thread that is compiling
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        gc.freeze()  # spares a last collection of everything
        raise
