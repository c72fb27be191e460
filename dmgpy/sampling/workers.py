"""Where parallel work runs: threads, processes or a Dask cluster, all behind `concurrent.futures.Executor`."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from dmgpy.errors import InputError, import_extra

CONNECT_SECONDS, WORKER_SECONDS = 5, 30


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None, *, processes: bool = False) -> Iterator[Executor]:
    """An executor with `jobs` workers (by default one a core) and one BLAS thread each, or Dask's at `scheduler`.

    Threads suit kernels, which release the GIL; ask for `processes` when the work is mostly Python. A task must be a
    picklable function of its arguments alone, with its own seed, so that results do not depend on where it runs.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"the number of jobs is {jobs}", "Give 1 or more")
    with threadpool_limits(1), _cluster(scheduler) if scheduler else _local(jobs or _cores(), processes) as executor:
        yield executor


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _limit_blas() -> None:
    import scipy.linalg  # noqa: F401  (only a loaded BLAS can be limited)

    threadpool_limits(1)


@contextmanager
def _local(jobs: int, processes: bool) -> Iterator[Executor]:
    executor: Executor
    if processes and jobs > 1:
        executor = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), initializer=_limit_blas)
    else:
        executor = ThreadPoolExecutor(jobs)
    try:
        yield executor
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
