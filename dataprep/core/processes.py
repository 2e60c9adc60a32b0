"""Start worker processes. This module sets them up before NumPy and Arrow load, so it must not
import either."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing import resource_tracker
from typing import Any

import loky

from dataprep.core.interrupts import interrupts_held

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


class _WithoutPandas:
    """Hides pandas. Arrow would import it where it is installed, which wastes 0.5 s and 50 MB."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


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
