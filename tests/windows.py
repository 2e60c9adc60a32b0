"""Windows's rules, as far as a process on Linux can follow them."""

import errno
import os
import shutil
import sys
from pathlib import Path

import psutil

import dataprep.api.functions  # noqa: F401  (so that `simulate` finds every module)


def in_use(path):
    error = PermissionError(errno.EACCES, "Access is denied", os.fspath(path))
    error.winerror = 5
    return error


def _refuse_if_held(*paths):
    process = psutil.Process()
    held = [Path(file.path) for file in (*process.open_files(), *process.memory_maps())]
    for path in paths:
        real = Path(path).resolve()
        if any(file.is_relative_to(real) for file in held):
            raise in_use(path)


class _Os:
    """`os` for our own modules. With another name for all, pathlib would stop working."""

    name = "nt"

    def __getattr__(self, name):
        if name in ("posix_fadvise", "fork", "sched_getaffinity"):
            raise AttributeError(name)
        return getattr(os, name)

    def getppid(self):
        return self.first_parent

    def open(self, path, flags):
        if os.path.isdir(path):
            raise in_use(path)
        return os.open(path, flags)

    def fsync(self, descriptor):
        import fcntl

        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        os.fsync(descriptor)


def simulate(monkeypatch):
    """Nothing that is open or mapped can then be renamed or deleted, and no folder synced."""
    fake = _Os()
    fake.first_parent = os.getppid()
    for name, module in list(sys.modules.items()):
        if name.startswith("dataprep.") and getattr(module, "os", None) is os:
            monkeypatch.setattr(module, "os", fake)

    def guard(owner, name, paths):
        real = getattr(owner, name)

        def guarded(*arguments, **options):
            if not options.get("ignore_errors"):
                _refuse_if_held(*arguments[:paths])
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, guarded)

    guard(Path, "rename", 2)
    guard(Path, "replace", 2)
    guard(shutil, "rmtree", 1)
    guard(Path, "unlink", 1)
    return fake
