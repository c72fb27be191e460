"""A Dask cluster as a `concurrent.futures.Executor` that fails with a clear error where Dask would wait for ever."""

import hashlib
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from dmgpy.errors import InputError, import_extra

CONNECT_SECONDS = 5
"""How long a scheduler may take to accept a connection."""
WORKER_SECONDS = 30
"""How long a new cluster may take to get its first worker."""
REPLACEMENT_SECONDS = 10
"""How long a run waits for a worker to replace the last one."""
SILENCE_SECONDS = 10
"""How long a run waits for the scheduler to answer."""
POLL_SECONDS = 0.25

_INSTALL = "Install this copy of dmgpy in every worker's environment, and restart the workers"


class ClusterError(InputError):
    """The cluster cannot go on. If chains were running, `draws` holds each one's so far, of the quantities `names`."""

    names: Sequence[str] = ()
    draws: Sequence[Any] = ()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`. Its futures raise ClusterError once the cluster is broken."""
    if not isinstance(address, str):
        raise InputError(f"the scheduler is {address!r}", 'Give its address as text, such as "tcp://HOST:8786"')
    distributed = import_extra("distributed", "cluster")
    with _without_dask_logs():
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            remedy = "Start one with `dask scheduler`, and give the address that it prints"
            raise ClusterError(f"no Dask scheduler answers at {address}", remedy) from error
        with closing(_WatchedExecutor(client, address)) as executor:
            yield executor


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Dask logs a traceback for each lost connection, which would bury the error that explains it."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ["distributed", "distributed.client"])}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@cache
def source_hash() -> str:
    """Identifies this dmgpy's code, which two checkouts with one version number need not share."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        if not name.startswith(("examples/", "grammars/")):  # a checkout keeps these beside the package
            digest.update((package / name).read_text("utf-8").encode())
    return digest.hexdigest()


class _Call:
    """Unpickling this calls `function`. So a task can be `pickle.loads` of bytes, and the scheduler needs no dmgpy."""

    def __init__(self, function: Callable, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple:
        return self.function, self.arguments


def _run_task(client_hash: str, task: bytes) -> Any:
    """On a worker. Every task checks the code, since a worker may join at any time."""
    if client_hash != source_hash():
        raise ImportError("another version of dmgpy")
    return pickle.loads(task)()


class _WatchedExecutor(Executor):
    """Passes tasks to Dask, while a thread watches the cluster and fails every pending future if it breaks."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._dask = client.get_executor(pure=False)
        self._pending: set[Future] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._failure: ClusterError | None = None
        self._task_failure: ClusterError | None = None
        """What a task has shown to be wrong. The watcher reports it, unless it finds a more exact cause."""
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, function: Callable, /, *arguments: Any, **keywords: Any) -> Future:
        task = pickle.dumps(_Call(_run_task, source_hash(), pickle.dumps(partial(function, *arguments, **keywords))))
        future: Future = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._failure:
                raise self._failure
            self._pending.add(future)
        try:
            self._dask.submit(pickle.loads, task).add_done_callback(partial(self._deliver, future))
        except Exception:
            if self._client.status == "running":
                raise
            self._task_failure = self._scheduler_lost()
        return future

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):  # a scheduler that is gone cannot answer
            self._client.close(timeout=1)

    def _deliver(self, future: Future, finished: Future) -> None:
        from distributed import KilledWorker

        if finished.cancelled():
            self._task_failure = self._scheduler_lost()
        elif isinstance(error := finished.exception(), ImportError):
            self._task_failure = ClusterError(f"a Dask worker cannot run this dmgpy ({error})", _INSTALL)
        elif isinstance(error, KilledWorker):
            remedy = "See the workers' logs; they may need more memory"
            self._task_failure = ClusterError("each Dask worker that took one of the tasks died", remedy)
        else:
            with self._lock:
                if future not in self._pending:
                    return
                self._pending.remove(future)
            if error is None:
                future.set_result(finished.result())
            else:
                future.set_exception(error)

    def _watch(self) -> None:
        try:
            self._poll_until_closed()
        except ClusterError as failure:
            with self._lock:
                self._failure, pending, self._pending = failure, self._pending, set()
            for future in pending:
                future.set_exception(failure)

    def _poll_until_closed(self) -> None:
        seen: set[str] = set()
        deadline = time.monotonic() + WORKER_SECONDS
        while not self._closed.is_set():
            task_failure, workers = self._task_failure, self._workers()
            if workers:
                self._check_installs(workers - seen)
                seen |= workers
                deadline = time.monotonic() + REPLACEMENT_SECONDS
            elif time.monotonic() > deadline:
                state = "has lost its last worker" if seen else "has no worker"
                raise ClusterError(f"the scheduler at {self._address} {state}", f"Run `dask worker {self._address}`")
            if task_failure:
                raise task_failure
            self._closed.wait(POLL_SECONDS)

    def _workers(self) -> set[str]:
        try:
            if self._client.status == "running":
                return set(self._client.sync(self._client.scheduler.ncores, callback_timeout=SILENCE_SECONDS))
        except Exception as error:  # Dask raises several kinds, according to how far it has got with closing
            raise self._scheduler_lost() from error
        raise self._scheduler_lost()

    def _check_installs(self, workers: set[str]) -> None:
        """Name a worker that has no dmgpy, or another. One that does not answer is left to the check in its tasks."""
        if not workers:
            return
        question, answers = pickle.dumps(_Call(source_hash)), {}
        with suppress(Exception):
            answers = self._client.run(
                pickle.loads, question, workers=list(workers), on_error="return", callback_timeout=CONNECT_SECONDS
            )
        for worker, answer in answers.items():
            if isinstance(answer, ModuleNotFoundError) and answer.name == "dmgpy":
                raise ClusterError(f"the Dask worker at {worker} has no dmgpy", _INSTALL)
            if isinstance(answer, ImportError | AttributeError | str) and answer != source_hash():
                raise ClusterError(f"the Dask worker at {worker} has another version of dmgpy", _INSTALL)

    def _scheduler_lost(self) -> ClusterError:
        remedy = "Restart it and its workers, and run again"
        return ClusterError(f"the Dask scheduler at {self._address} has stopped answering", remedy)
