"""Run a pass over the chunks, with a bounded number of tasks in flight: in this process, in local
workers, on Dask, or on the caller's executor."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import loky

from dataprep.errors import DataprepError, ResumableError
from dataprep.options.declarations import RunOptions
from dataprep.pipeline.stage import PlacedRows
from dataprep.store import files
from dataprep.support.aliases import Progress
from dataprep.support.processes import local_pool, release_freed_memory
from dataprep.support.wording import first_line

T = TypeVar("T")
R = TypeVar("R")
_MAX_RESTARTS = 3
_CONNECT_SECONDS = 15
# Gaps in a worker's heap add up to 70 MB over some hundred chunks, unless they are given back.
_CHUNKS_BETWEEN_TRIMS = 16
_chunks_run = count(1)


@dataclass
class Runner:
    """Maps a function over tasks, and yields the results in order. With no executor, the tasks run
    in this process."""

    executor: Executor | None = None
    # How many tasks can run at once. A cluster's size may change during a build.
    slots: Callable[[], int] = lambda: 1
    # Makes a new pool after a worker has died. None for an executor that we don't own.
    restart: Callable[[], Executor] | None = None

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        if self.executor is None:
            yield from map(function, tasks)
            return
        in_flight: deque[tuple[T, Future[R]]] = deque()
        self._restarts = 0
        try:
            for task in tasks:
                in_flight.append((task, self._submit(function, task)))
                while len(in_flight) > 2 * self.slots():
                    yield self._oldest(function, in_flight)
            while in_flight:
                yield self._oldest(function, in_flight)
        finally:
            if self.restart is None:  # no task may still be writing when the caller cleans up
                wait([future for _, future in in_flight if not future.cancel()], timeout=60)

    def _submit(self, function: Callable[[T], R], task: T) -> "Future[R]":
        assert self.executor is not None
        try:
            return self.executor.submit(function, task)
        except BrokenExecutor as error:
            failed: Future[R] = Future()
            failed.set_exception(error)
            return failed

    def _oldest(self, function: Callable[[T], R], in_flight: "deque[tuple[T, Future[R]]]") -> R:
        while True:
            try:
                result = in_flight[0][1].result()
            except Exception as error:
                if not isinstance(error, BrokenExecutor) and type(error).__name__ != "KilledWorker":
                    raise
                self._restarts += 1
                if self.restart is None or self._restarts > _MAX_RESTARTS:
                    raise ResumableError(
                        "A worker process died, most likely for lack of memory. Finished chunks "
                        "are kept: run the same command again, with fewer --workers."
                    ) from None
                self.executor = self.restart()
                for index, (task, _) in enumerate(list(in_flight)):
                    in_flight[index] = task, self._submit(function, task)
            else:
                in_flight.popleft()
                return result

    def renew_workers(self) -> None:
        """End our own workers, which frees their memory. New ones start with the next task."""
        if self.restart is not None:
            self.stop()
            self.executor = self.restart()

    def stop(self) -> None:
        if self.restart is not None and self.executor is not None:
            self.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]
            self.executor = None


class Pass(Protocol):
    """The work for each chunk. A pass writes the same bytes on any executor, even run twice."""

    @property
    def folder(self) -> Path:
        """Where the files of a receipt are."""

    def receipt_file(self, chunk: int) -> Path: ...

    def __call__(self, placed: PlacedRows) -> tuple[Any, Any]:
        """Returns a receipt, which is JSON with `files` and `input_rows`, and anything else."""


class Result(NamedTuple):
    receipt: Any
    # None if an earlier run had finished the chunk.
    extra: Any
    was_finished: bool
    bytes_read: int


@dataclass
class Passes:
    """Runs one pass after another, and leaves out the chunks that an earlier run has finished."""

    runner: Runner
    progress: Progress
    input_bytes: int
    # A hash of all that the earlier passes wrote. A user's function may answer otherwise when it is
    # asked again, and that makes the receipts of every later pass stale.
    _basis: str = ""

    def run(self, title: str, work: Pass, chunks: Iterable[PlacedRows]) -> Iterator[Result]:
        self.progress(title, 0, self.input_bytes, 0)
        rows, written = 0, []
        for result in self.runner.map(partial(run_task, work, self._basis), chunks):
            rows += sum(result.receipt["input_rows"])
            written.append(result.receipt["files"])
            self.progress(title, result.bytes_read, self.input_bytes, rows)
            yield result
        self._basis = files.fingerprint([self._basis, written])


def run_task(work: Pass, basis: str, placed: PlacedRows) -> Result:
    path = work.receipt_file(placed.index)
    with suppress(OSError, ValueError):
        stored = json.loads(path.read_bytes())
        receipt = stored["receipt"]
        found = {name: files.checksum(work.folder / name) for name in receipt["files"]}
        if stored["basis"] == basis and found == receipt["files"]:
            return Result(receipt, None, True, placed.bytes_read)
    if next(_chunks_run) % _CHUNKS_BETWEEN_TRIMS == 0:
        release_freed_memory()
    receipt, extra = work(placed)
    files.write_json(path, {"basis": basis, "receipt": receipt}, durable=False)
    return Result(receipt, extra, False, placed.bytes_read)


@contextmanager
def open_runner(
    options: RunOptions, executor: Executor | None, useful_workers: int
) -> Iterator[Runner]:
    """Unless --workers says otherwise, starts one worker a core, up to `useful_workers`."""
    cores = options.workers or int(loky.cpu_count())
    if executor is not None:
        yield Runner(executor, lambda: cores)
    elif options.scheduler:
        with _dask_client(options.scheduler) as client:
            on_cluster = client.get_executor(pure=False)
            yield Runner(on_cluster, lambda: sum(client.nthreads().values()) or 1)
    elif (workers := options.workers or min(cores, useful_workers)) == 1:
        yield Runner()
    else:
        pool = local_pool(workers)
        runner = Runner(pool, lambda: workers, lambda: local_pool(workers))
        try:
            for _ in range(workers):
                pool.submit(_import_task)
            yield runner
        finally:
            runner.stop()


def _import_task() -> None:
    """Lets a worker do its imports while the driver waits for the tokenizer."""
    __import__("dataprep.pipeline.emit")


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise DataprepError(
            '--scheduler needs Dask. In a clone of dataprep, run: pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataprepError(
            f"No Dask scheduler answers at {address} ({first_line(error)}). Check the address."
        ) from None
