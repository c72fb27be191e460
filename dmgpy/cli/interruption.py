"""Ctrl-C, SIGTERM and a broken cluster keep the draws so far."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dmgpy.cli import screen
from dmgpy.files.saving import save_partial
from dmgpy.sampling.chains import Interrupted
from dmgpy.sampling.cluster import ClusterError


@contextmanager
def keeping_partial(
    prefix: Path, columns: Iterable[str] | None = None, draws: Sequence[np.ndarray] = ()
) -> Iterator[None]:
    """If the work is stopped, write the sampler's draws so far, or else `draws`, to PREFIX.mcmc.partial."""
    try:
        yield
    except (KeyboardInterrupt, ClusterError) as stop:
        if isinstance(stop, Interrupted | ClusterError):
            columns, draws = columns or stop.names, stop.draws
        if columns and any(map(len, draws)):
            if isinstance(stop, KeyboardInterrupt):
                screen.note("Interrupted.")
            screen.note(f"The draws so far are in {save_partial(prefix, list(columns), draws)}.")
        raise
