"""Start worker processes. This module sets them up before NumPy and Arrow load, so it must not
import either."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing import resource_tracker
from typing import Any

import loky

# Each worker has one core, and thread pools of their own would only compete for it.
ENVIRONMENT = {
    "TOKENIZERS_PARALLELISM": "false",
    "FASTOKENS_BPE_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each chunk's buffers back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    # loky would take a tokenizer's warm cache for a leak, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}

_running: ContextVar[Any] = ContextVar("tokenizer_process", default=None)


@contextmanager
def interrupts_held() -> Iterator[None]:
    """A Ctrl-C inside this block takes effect at its end. A process that is started inside the
    block gets none at all, except on Windows."""
    with _handled_later(), _blocked():
        yield


@contextmanager
def _handled_later() -> Iterator[None]:
    """A blocked signal goes to another thread, and Python would still interrupt the main one."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    arrived = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: arrived.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if arrived:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _blocked() -> Iterator[None]:
    """New threads and processes inherit the mask."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def release_freed_memory() -> None:
    """glibc would keep what parsing a tokenizer frees: 200 MB a worker with Qwen's."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _WithoutPandas:
    """Hides pandas. Arrow would import it where it is installed, which wastes 0.5 s and 50 MB."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def show_pandas() -> None:
    """For a user's own function, which may need it."""
    sys.meta_path[:] = [one for one in sys.meta_path if not isinstance(one, _WithoutPandas)]


def start_worker_hiding(parent: int, *modules: str) -> None:
    """Set up a process that may download from the Hub, with these modules hidden from it."""
    from tqdm import tqdm

    # tqdm's own lock is a semaphore, and Python warns of a leak when its process is killed.
    tqdm.set_lock(threading.RLock())
    for module in modules:
        sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    _start(parent)


def start_worker(parent: int) -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    _start(parent)


def _start(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    # A chunk makes tens of thousands of short-lived tuples and no cycles, so collect seldom.
    gc.set_threshold(200_000)
    threading.Thread(target=_exit_when_parent_dies, args=(parent,), daemon=True).start()


def _exit_when_parent_dies(parent: int) -> None:
    """End this process once its parent is gone, as after a SIGKILL."""
    # On Windows an orphan keeps its parent's id, but loky hands it a handle to wait on.
    if os.name == "nt" and (process := multiprocessing.parent_process()):
        process.join()
    else:
        while os.getppid() == parent:
            time.sleep(0.2)
    os._exit(1)


class _Pool(loky.ProcessPoolExecutor):
    """Ctrl-C goes to the whole process group, and a worker can ignore it only once Python has
    started. So workers, which `submit` starts, begin with the signal blocked."""

    def submit(self, *arguments: Any, **keywords: Any) -> Any:
        with interrupts_held():
            return super().submit(*arguments, **keywords)


def local_pool(workers: int, start: Callable[[int], None] = start_worker) -> Any:
    """A pool of loky's, whose workers don't import the user's script, so it needs no main guard."""
    with interrupts_held():
        if os.name == "posix":
            # Starting the tracker unblocks the signal, so that must not happen within `submit`.
            resource_tracker.ensure_running()
        return _Pool(workers, initializer=start, initargs=(os.getpid(),), env=ENVIRONMENT)


def launcher_rank() -> tuple[int, int]:
    """This process's rank and the world size. Without a launcher, 0 and 1."""
    distributed = getattr(sys.modules.get("torch"), "distributed", None)
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


def _start_tokenizer_process(parent: int) -> None:
    # transformers imports these where they are installed, which wastes 3 s and 250 MB.
    start_worker_hiding(parent, "torch", "scipy", "sklearn")


def _import_hub() -> None:
    """transformers waits, since a tokenizer that was loaded before doesn't need it."""
    __import__("huggingface_hub.file_download")


@contextmanager
def tokenizer_process() -> Iterator[Any]:
    """A process that loads the tokenizer, so that its imports overlap with the driver's, and the
    memory of transformers is freed. Yields its executor, or None if transformers is imported.

    A nested use gets the same executor. A command therefore enters this before it imports NumPy
    and Arrow, which starts the process half a second sooner.
    """
    if _running.get() is not None or "transformers" in sys.modules:
        yield _running.get()
        return
    pool = local_pool(1, _start_tokenizer_process)
    token = _running.set(pool)
    try:
        pool.submit(_import_hub)
        yield pool
    finally:
        _running.reset(token)
        pool.shutdown(kill_workers=True)
