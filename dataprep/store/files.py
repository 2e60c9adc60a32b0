"""Write a file so that it is either whole or absent, whenever the process dies."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, TypedDict

import xxhash

from dataprep.support.wording import may_be_in_use

TEMPORARY_SUFFIX = ".tmp"
_RENAME_PAUSES = (0.05, 0.2, 0.75, 2.0)


class Checksum(TypedDict):
    """A file's size and its XXH3-128 hash."""

    bytes: int
    xxh3: str


class HashingWriter:
    """Hashes what it writes, which saves reading gigabytes back."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._hash, self._size = file, xxhash.xxh3_128(), 0

    def write(self, data: Any) -> int:
        self._hash.update(data)
        written = self._file.write(data)
        self._size += written
        return written

    @property
    def checksum(self) -> Checksum:
        return {"bytes": self._size, "xxh3": self._hash.hexdigest()}


@contextmanager
def atomic_file(
    path: Path, durable: bool = True, is_read_soon: bool = False
) -> Iterator[HashingWriter]:
    """Write to a temporary file, and rename it to `path` on success.

    With `durable=False` this doesn't wait for the disk, which saves a fifth of a build's time. Such
    a file needs a later `sync`, or after a power cut a check of its hash.
    """
    # A unique name, since a cluster may run one task twice at once.
    temporary = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            yield HashingWriter(file)
            file.flush()
            if durable:
                os.fsync(file.fileno())
            elif not is_read_soon:
                _uncache(file.fileno())
        rename(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Windows renames nothing that is open, and a virus scanner briefly opens new files."""
    for pause in _RENAME_PAUSES:
        try:
            source.replace(target)
            return
        except OSError as error:
            if not may_be_in_use(error):
                raise
            time.sleep(pause)
    source.replace(target)


def _uncache(descriptor: int) -> None:
    """Have the kernel start writing a file's pages, and drop the written ones from its cache."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def write_bytes(path: Path, data: bytes, durable: bool = True) -> Checksum:
    with atomic_file(path, durable) as file:
        file.write(data)
    return file.checksum


def write_json(path: Path, value: Any, durable: bool = True) -> Checksum:
    return write_bytes(path, json.dumps(value, indent=1).encode() + b"\n", durable)


def sync(path: Path, uncache: bool = False) -> None:
    """Make a file, or the renames in a folder, survive a power cut. Windows can't sync a folder."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
            if uncache:
                _uncache(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def background_sync() -> Iterator[Callable[[Path], None]]:
    """Yields a function that syncs a file in a thread, and drops it from the page cache.
    Gigabytes of shards then reuse the same memory, which saves a third of the kernel's time."""
    thread, started = ThreadPoolExecutor(1), []
    try:
        yield lambda path: started.append(thread.submit(sync, path, uncache=True))
        for future in started:
            future.result()  # raises now, since a second fsync wouldn't report the failure
    finally:
        thread.shutdown(cancel_futures=True)


def checksum(path: Path) -> Checksum:
    digest, size = xxhash.xxh3_128(), 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
            size += len(block)
    return {"bytes": size, "xxh3": digest.hexdigest()}


def fingerprint(value: Any) -> str:
    """Of JSON, in which a user's function counts by its own fingerprint."""
    spelled = json.dumps(value, sort_keys=True, default=attrgetter("fingerprint"))
    return xxhash.xxh3_64_hexdigest(spelled.encode())
