"""Run tasks in order, with a bounded number in flight: in this process, in local workers, on Dask,
or on the caller's executor."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import loky

from dataprep.errors import DataprepError, ResumableError
from dataprep.options.declarations import RunOptions
from dataprep.support.processes import local_pool
from dataprep.support.wording import first_line

T = TypeVar("T")
R = TypeVar("R")
_MAX_RESTARTS = 3
_CONNECT_SECONDS = 15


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
    __import__("dataprep.pipeline.task")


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
