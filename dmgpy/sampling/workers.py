"""Where parallel work runs: threads, processes or a Dask cluster, all behind `concurrent.futures.Executor`."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from dmgpy.errors import InputError, import_extra

CONNECT_SECONDS, WORKER_SECONDS = 5, 30
MOST_JOBS = 1000

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None, *, processes: bool = False) -> Iterator[Executor]:
    """An executor with `jobs` workers (by default one a core) and one BLAS thread each, or Dask's at `scheduler`.

    Threads suit kernels, which release the GIL; ask for `processes` when the work is mostly Python. A task must be a
    picklable function of its arguments alone, with its own seed, so that results do not depend on where it runs.
    """
    if jobs is not None and not 1 <= jobs <= MOST_JOBS:
        raise InputError(f"the number of jobs is {jobs}", f"Give 1 to {MOST_JOBS:,}")
    with threadpool_limits(1), _cluster(scheduler) if scheduler else _local(jobs or _cores(), processes) as executor:
        yield executor


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None) -> list[Result]:
    """`function` of each item, on this machine: for work on arrays too large to send anywhere."""
    with workers(jobs) as executor:
        return list(executor.map(function, items))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _prepare_process() -> None:
    import scipy.linalg  # noqa: F401  (only a loaded BLAS can be limited)

    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C


@contextmanager
def _local(jobs: int, processes: bool) -> Iterator[Executor]:
    executor: Executor
    earlier = set(multiprocessing.active_children())
    if processes and jobs > 1:
        executor = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), initializer=_prepare_process)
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


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "Start one with `dask scheduler`, and give the address that it prints"
        raise InputError(f"no Dask scheduler answers at {address}", remedy) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"the scheduler at {address} has no worker", f"Run `dask worker {address}`") from error
        yield client.get_executor(pure=False)
