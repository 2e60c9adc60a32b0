"""The process that asks transformers for the tokenizer. That takes seconds, which overlap with the
driver's start, and hundreds of megabytes, which end with the process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dataprep.core import processes
from dataprep.pipeline.executors import local_pool

_running: ContextVar[Any] = ContextVar("loader", default=None)


@contextmanager
def loader_process() -> Iterator[Any]:
    """Its executor, or None where transformers is imported already. Entered again, it gives the
    same one: so a command starts it before importing NumPy and Arrow, half a second sooner."""
    if _running.get() is not None or "transformers" in sys.modules:
        yield _running.get()
        return
    pool = local_pool(1, processes.start_loader)
    token = _running.set(pool)
    try:
        pool.submit(processes.warm_up_loader)
        yield pool
    finally:
        _running.reset(token)
        pool.shutdown(kill_workers=True)
