"""Time whole processes, and sum the memory of all that they start."""

import compileall
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil


class Run(NamedTuple):
    seconds: float
    # The peak of the resident memory of the process and its children, summed.
    megabytes: float


def run(*arguments: object) -> Run:
    """Run Python with these arguments."""
    os.sync()  # so that no run pays for the writes of the one before
    errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it goes with this call)
    started, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as child:
        root = psutil.Process(child.pid)
        while child.poll() is None:
            with suppress(psutil.Error):
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.2)
    if child.returncode:
        errors.seek(0)
        raise SystemExit(f"{errors.read()}{' '.join(command)} exited with {child.returncode}")
    return Run(time.perf_counter() - started, peak / 1e6)


def preload(path: Path) -> None:
    """Bring a file into the page cache, from which a virtual machine may drop it in minutes."""
    with path.open("rb") as file:
        while file.read(2**24):
            pass


def dataprep(*arguments: object) -> Run:
    return run("-m", "dataprep", *arguments)


def build(folder: Path, *arguments: object) -> Run:
    """Build anew into `folder`/out."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    return dataprep("build", *arguments, "--max-len", 1536, "--out", folder / "out")


def print_machine() -> None:
    compileall.compile_dir(
        Path(__file__).parents[1] / "dataprep", quiet=1
    )  # as pip does on installing
    libraries = ", ".join(f"{n} {version(n)}" for n in ("transformers", "datasets", "tokenizers"))
    print(f"{platform.machine()}, {os.cpu_count()} cores; {libraries}", flush=True)
