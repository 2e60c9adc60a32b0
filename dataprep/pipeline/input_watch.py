"""Notice an input that grows, shrinks or is replaced while it is read."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dataprep.errors import DataprepError
from dataprep.sources.streams import InputFile


class _Stamp(NamedTuple):
    size: int
    inode: int
    modified_ns: int


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_ino, status.st_mtime_ns)


def _changed(file: InputFile) -> DataprepError:
    return DataprepError(
        f"{file.name} changed while it was read. "
        "Wait until nothing writes to it, or copy it, and run this again."
    )


class InputWatch:
    """Make a watch before the inputs are opened, and check it before a result is published:

    watch = InputWatch()
    with open_corpus(…) as corpus, watch.explaining_failures(corpus.files):
        …
        watch.check()
    """

    def __init__(self) -> None:
        self._started_ns = time.time_ns()
        self._stamps: list[tuple[InputFile, _Stamp | None]] = []

    @contextmanager
    def explaining_failures(self, files: Sequence[InputFile]) -> Iterator[None]:
        """A pass that meets other rows than the pass before can fail in any way. If one of these
        files has changed, the change is reported in the place of the failure."""
        self._stamps = [(file, _stamp(file.path)) for file in files]
        opened_ns = time.time_ns()
        for file, stamp in self._stamps:
            # Opening may have read all of a file, as it does a help-desk export.
            if file.shared and (not stamp or self._started_ns < stamp.modified_ns <= opened_ns):
                raise _changed(file)
        try:
            yield
        except Exception:
            self.check()
            raise

    def check(self) -> None:
        for file, stamp in self._stamps:
            if _stamp(file.path) != stamp:
                raise _changed(file) from None
