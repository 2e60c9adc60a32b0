"""A process of its own for loading the tokenizer. Its imports then overlap with the driver's start,
and the hundreds of megabytes that transformers takes are freed when it ends."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dataprep.core.processes import local_pool, start_worker_hiding

_running: ContextVar[Any] = ContextVar("tokenizer_process", default=None)


def _start(parent: int) -> None:
    # transformers imports these where they are installed, which wastes 3 s and 250 MB.
    start_worker_hiding(parent, "torch", "scipy", "sklearn")


def _import_hub() -> None:
    """transformers waits, since a tokenizer that was loaded before doesn't need it."""
    __import__("huggingface_hub.file_download")


@contextmanager
def tokenizer_process() -> Iterator[Any]:
    """Yields the process's executor, or None if transformers is imported already.

    A nested use gets the same executor. A command therefore enters this before it imports NumPy
    and Arrow, which starts the process half a second sooner.
    """
    if _running.get() is not None or "transformers" in sys.modules:
        yield _running.get()
        return
    pool = local_pool(1, _start)
    token = _running.set(pool)
    try:
        pool.submit(_import_hub)
        yield pool
    finally:
        _running.reset(token)
        pool.shutdown(kill_workers=True)
