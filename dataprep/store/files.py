"""Write a file so that it is either whole or absent, whenever the process dies."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypedDict

import xxhash

TEMPORARY_SUFFIX = ".tmp"


class Checksum(TypedDict):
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
def atomic_file(path: Path) -> Iterator[HashingWriter]:
    # A unique name, since a cluster may run one task twice at once.
    temporary = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            yield HashingWriter(file)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> Checksum:
    with atomic_file(path) as file:
        file.write(data)
    return file.checksum


def write_json(path: Path, value: Any) -> Checksum:
    return write_bytes(path, json.dumps(value, indent=1).encode() + b"\n")


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def checksum(path: Path) -> Checksum:
    digest, size = xxhash.xxh3_128(), 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
            size += len(block)
    return {"bytes": size, "xxh3": digest.hexdigest()}


def fingerprint(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())
