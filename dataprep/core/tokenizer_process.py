"""The process that asks transformers for the tokenizer. That takes seconds, which overlap with the
driver's start, and hundreds of megabytes, which end with the process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dataprep.core.processes import local_pool, start_without

_running: ContextVar[Any] = ContextVar("loader", default=None)


def _start(parent: int) -> None:
    # transformers imports these where they are installed: 3 s and 250 MB, for nothing.
    start_without(parent, "torch", "scipy", "sklearn")


def _import_transformers() -> None:
    __import__("transformers.models.auto.tokenization_auto")


@contextmanager
def tokenizer_process() -> Iterator[Any]:
    """Its executor, or None where transformers is imported already. Entered again, it gives the
    same one: so a command starts it before importing NumPy and Arrow, half a second sooner."""
    if _running.get() is not None or "transformers" in sys.modules:
        yield _running.get()
        return
    pool = local_pool(1, _start)
    token = _running.set(pool)
    try:
        pool.submit(_import_transformers)
        yield pool
    finally:
        _running.reset(token)
        pool.shutdown(kill_workers=True)
