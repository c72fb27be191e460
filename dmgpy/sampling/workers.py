"""Where parallel work runs: threads, processes or a Dask cluster, all behind `concurrent.futures.Executor`."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

from dmgpy.arguments import whole_number
from dmgpy.sampling.cluster import cluster

MOST_JOBS = 1000
MOST_WINDOWS_PROCESSES = 61
"""The largest process pool that Python can wait on there."""

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None, *, processes: bool = False) -> Iterator[Executor]:
    """An executor with `jobs` workers (by default one a core) and one BLAS thread each, or Dask's at `scheduler`.

    Threads suit kernels, which release the GIL; ask for `processes` when the work is mostly Python. A task must be a
    picklable function of its arguments alone, its seed among them, so that results do not depend on where it runs.
    """
    jobs = _cores() if jobs is None else whole_number(jobs, "number of jobs", most=MOST_JOBS)
    pool = cluster(scheduler) if scheduler else _local(jobs, processes)
    with _thread_pools("scipy.linalg" in sys.modules).limit(limits=1), pool as executor:
        yield executor


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None) -> list[Result]:
    """`function` of each item, on this machine: for work on arrays too large to send anywhere."""
    with workers(jobs) as executor:
        return list(executor.map(function, items))


@cache
def _thread_pools(with_scipy: bool) -> ThreadpoolController:
    """The loaded BLAS libraries: NumPy's and, once it is imported, SciPy's. Finding them takes milliseconds."""
    return ThreadpoolController()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Process(SpawnProcess):
    """A spawned process runs its parent's script again, unless it sees none. No task needs it, and most users' scripts
    have no `if __name__ == "__main__"`."""

    def start(self) -> None:
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


class _Context(SpawnContext):
    Process = _Process


def _prepare_process() -> None:
    import scipy.linalg  # noqa: F401  (only a loaded BLAS can be limited)

    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C


@contextmanager
def _local(jobs: int, processes: bool) -> Iterator[Executor]:
    executor: Executor
    earlier = set(multiprocessing.active_children())
    if processes and jobs > 1:
        if sys.platform == "win32":
            jobs = min(jobs, MOST_WINDOWS_PROCESSES)
        executor = ProcessPoolExecutor(jobs, _Context(), initializer=_prepare_process)
    else:
        executor = ThreadPoolExecutor(jobs)
    try:
        yield executor
    except KeyboardInterrupt:
        if isinstance(executor, ProcessPoolExecutor):  # its workers would outlive the command, waiting for tasks
            for process in set(multiprocessing.active_children()) - earlier:
                process.terminate()
            executor.shutdown(cancel_futures=True)
        raise
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
