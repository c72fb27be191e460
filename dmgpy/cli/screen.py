"""What commands show: results on standard output, and progress and warnings on standard error."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dmgpy.results import Result, Summary
    from dmgpy.sampling.chains import Progress


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def show(result: "Result", json: bool, verbose: int = 0, summary: "Summary | None" = None) -> None:
    """Print a result and its warnings. `summary` is the JSON to print, if that says more than the result's."""
    from dmgpy.files.output import to_json

    print(to_json(summary or result.to_dict()) if json else result.to_text(in_full=verbose > 0))
    warn(result.warnings)


def wrote(paths: Iterable[Path], quiet: bool, origin: str | None = None) -> None:
    """Name the files written, and the run that they were made from."""
    if not quiet:
        names = ", ".join(map(str, paths))
        note(f"Wrote {names}, from {origin}." if origin else f"Wrote {names}.")


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, float, float], None]]:
    """Give `update(text, done, total)`, which draws a bar on a terminal. It also announces compiling, once."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.BarColumn(12),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    disable = quiet or not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=disable) as bar, _announcing(quiet):
        task = bar.add_task("starting", total=None)
        yield lambda text, done, total: bar.update(task, description=text, completed=done, total=total)


@contextmanager
def chain_progress(quiet: bool, verbose: int = 0) -> Iterator[Callable[["Progress"], None]]:
    """A bar with the current R-hat. `-v` adds live traces and a line at each check; `-vv` prints every draw."""
    from dmgpy.cli.traces import Traces

    traces = Traces()
    with progress_bar(quiet) as update:

        def report(progress: "Progress") -> None:
            text = f"{progress.stage}, step {progress.done:,}"
            text += "" if math.isnan(progress.rhat) else f", R-hat {progress.rhat:.3f}"
            text += "" if math.isnan(progress.ess) else f", least ESS {progress.ess:,.0f}"
            if verbose and progress.latest is not None:
                traces.add(progress.chain, progress.names, progress.latest)
            update("\n".join([text, *traces.lines()]), progress.done, progress.total)
            if verbose and progress.latest is None:
                note(text)
            if verbose > 1 and progress.latest is not None:
                for draw in progress.latest:
                    note(f"chain {progress.chain + 1}: " + " ".join(f"{value:.4g}" for value in draw))

        yield report


@contextmanager
def _announcing(quiet: bool) -> Iterator[None]:
    from numba.core import event

    class Announcer(event.Listener):
        said = quiet

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                note("Compiling for this machine; later runs skip this.")

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
