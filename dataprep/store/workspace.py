"""The folder in which a build grows, until one rename puts it in its place.

NAME.partial/
  dataprep.lock       held by the one build that may write NAME
  BUILD/data/         becomes NAME; BUILD is a hash of the input, the options and our code
  BUILD/staged/       rows that wait for a step that must see them all, already redacted
  BUILD/receipts/     one for each finished chunk
  replaced/           the old NAME, between the two renames of an overwrite
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from dataprep.errors import DataprepError
from dataprep.store import manifest
from dataprep.store.files import TEMPORARY_SUFFIX, checksum, rename, sync

# For a folder whose manifest can't be read.
_USUAL_NAME = re.compile(
    r"(train|validation)/(\d{6,}\.arrow|state\.json|dataset_info\.json)|ledger/\d{6,}\.parquet"
    r"|tokenizer/(tokenizer(_config)?\.json|chat_template\.jinja)|dataset_dict\.json"
)
_TEMPLATE = f"{manifest.TOKENIZER_FOLDER}/chat_template.jinja"
# The caches that `datasets` and trl leave beside the shards.
_CACHE = re.compile(r"(train|validation)/cache-[0-9a-f]+(_\d+_of_\d+)?\.arrow")

_LOCK = "dataprep.lock"
_POLL_SECONDS = 0.2
_BUILD_NAME = re.compile("[0-9a-f]{16}")


def _own_names(folder: Path) -> Callable[[str], bool]:
    try:
        listed = manifest.Manifest.read(folder).files
    except DataprepError:
        return lambda name: name == manifest.NAME or bool(_USUAL_NAME.fullmatch(name))
    template = folder / _TEMPLATE
    if template.is_file() and checksum(template) != listed.get(_TEMPLATE):  # the user's edit
        listed = {name: value for name, value in listed.items() if name != _TEMPLATE}
    return lambda name: name == manifest.NAME or name in listed or bool(_CACHE.fullmatch(name))


def refuse_own_files(folder: Path, inputs: Iterable[Path]) -> None:
    """Raise if an input is one of the files that a build into the folder would replace."""
    inside = {p: p.relative_to(folder).as_posix() for p in inputs if p.is_relative_to(folder)}
    is_own = _own_names(folder) if inside else bool
    for path, name in inside.items():
        if name in manifest.FOLDERS or is_own(name):
            raise DataprepError(
                f"{path} is an input, and this build would replace it. Name another --out."
            )


def move_users_files(old: Path, new: Path) -> None:
    """Move all that dataprep didn't write from one folder to the same place in another."""
    is_own = _own_names(old)

    def move(folder: Path) -> None:
        for entry in sorted(folder.iterdir()):
            name = entry.relative_to(old).as_posix()
            is_folder = entry.is_dir() and not entry.is_symlink()
            if is_folder and (name in manifest.FOLDERS or (new / name).is_dir()):
                move(entry)
            elif not is_own(name):
                target = new / name
                while os.path.lexists(target):  # the new folder has a file of its own by that name
                    target = target.with_name(target.name + ".kept")
                target.parent.mkdir(parents=True, exist_ok=True)
                entry.rename(target)

    move(old)


class Workspace:
    """Where one build writes its data and its receipts."""

    def __init__(self, root: Path) -> None:
        self.data, self.receipts = root / "data", root / "receipts"
        self.staged = root / "staged"
        self.receipts.mkdir(parents=True, exist_ok=True)
        for name in manifest.FOLDERS:
            (self.data / name).mkdir(parents=True, exist_ok=True)

    def seal(self) -> None:
        """Clear away what killed workers left, and make the rest durable."""
        for folder in (self.data / name for name in (*manifest.FOLDERS, ".")):
            for leftover in folder.glob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            for path in (*folder.iterdir(), folder):
                sync(path)
            if not any(folder.iterdir()):
                folder.rmdir()


def _is_occupied(path: Path) -> bool:
    """Whether there is anything but an empty folder at a path."""
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def check_replaceable(out: Path) -> None:
    if _is_occupied(out) and not manifest.is_prepared_folder(out):
        raise DataprepError(
            f"{out} exists, and dataprep didn't write it, so it stays untouched. "
            "Name another folder with --out."
        )


class Destination:
    """A prepared folder's path and its NAME.partial, as `claim` yields them under the lock."""

    def __init__(self, out: Path) -> None:
        self.out, self.partial = out, manifest.partial_folder(out)
        self._replaced = self.partial / "replaced"

    def recover(self) -> None:
        """Undo, or finish, an overwrite that was killed between its renames."""
        if not self._replaced.exists():
            return
        if not self.out.exists():
            rename(self._replaced, self.out)
            return
        move_users_files(self._replaced, self.out)
        shutil.rmtree(self._replaced)

    def workspace(self, build: str) -> Workspace:
        """Open a build's workspace, with its finished chunks. Other workspaces are deleted."""
        self.clear(keep=build)
        return Workspace(self.partial / build)

    def clear(self, keep: str = "") -> None:
        for entry in self.partial.iterdir():
            if entry.name != keep and _BUILD_NAME.fullmatch(entry.name):
                shutil.rmtree(entry, ignore_errors=True)

    def publish(self, workspace: Workspace) -> None:
        check_replaceable(self.out)
        if self.out.exists():
            rename(self.out, self._replaced)
        rename(workspace.data, self.out)
        sync(self.out.parent)
        self.recover()
        self.clear()


def _acquire(lock_file: Path) -> BaseFileLock | None:
    """None if another build holds the lock, or is just clearing its folder away."""
    lock, partial = FileLock(lock_file, blocking=False), lock_file.parent
    with suppress(Timeout, FileNotFoundError):
        # List the folder only once, since the lock's holder may remove it at any time.
        entries = [*partial.iterdir()] if partial.is_dir() else []
        if partial.is_file() or (entries and lock_file not in entries):
            raise DataprepError(
                f"{partial} is in the way, and dataprep didn't write it. Move it, or change --out."
            )
        partial.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        if lock_file.exists():
            return lock
        lock.release()
    return None


@contextmanager
def claim(out: Path, wait: bool = False) -> Iterator[Destination]:
    """Hold the lock on `out`. With `wait`, wait for the build that has it."""
    check_replaceable(out)
    destination = Destination(out)
    partial, lock_file = destination.partial, destination.partial / _LOCK
    while not (lock := _acquire(lock_file)):
        if not wait:
            raise DataprepError(
                f"{out}: another build is writing this folder. Wait for it, or change --out."
            )
        time.sleep(_POLL_SECONDS)
    try:
        destination.recover()
        yield destination
    finally:
        is_empty = [entry.name for entry in partial.iterdir()] == [_LOCK]
        if is_empty and os.name == "posix":
            lock_file.unlink()  # while it is held, so that no other build can be holding it
        lock.release()
        with suppress(OSError):
            if not is_empty:
                lock_file.touch()  # the next build knows the folder as ours by this file
            elif os.name != "posix":
                lock_file.unlink(missing_ok=True)
            partial.rmdir()
