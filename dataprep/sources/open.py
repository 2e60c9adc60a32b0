"""Open the inputs. Each one's format is told from its bytes, and not from its extension."""

import pickle
import re
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from dataprep.errors import DataprepError, UsageError
from dataprep.options.declarations import ReadOptions
from dataprep.sources.bundles import bundled
from dataprep.sources.charsets import detect_encoding
from dataprep.sources.chunks import OpenedInput, PlacedChunk, Splits, errors_naming
from dataprep.sources.dialogs.grouping import group_into_dialogs
from dataprep.sources.formats.csv import open_table
from dataprep.sources.formats.excel import open_workbook
from dataprep.sources.formats.json import open_json
from dataprep.sources.formats.parquet import open_parquet
from dataprep.sources.formats.prose import open_prose
from dataprep.sources.inputs import InputFinder, Use
from dataprep.sources.parts import too_large
from dataprep.sources.splits import standard_name
from dataprep.sources.streams import InputFile, after_last_line, guess_lines, open_text

_HEAD_BYTES = 2**20
# With fewer, each file has shards of its own.
_MANY_FILES = 16
_LOOK_AHEAD_BYTES = 4 * 2**20
_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(\{\s*["}\']|\[\s*[\[{\]]|[\[{]\s*$)')
_COMMENTS = re.compile(rb"(\s*(```|//|/\*|# )[^\n]*\n)+")
_NOT_DATA = {
    rb"(?is)\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(!doctype html|html|head|body)\b": (
        "this is an HTML page, not data: a download link often leads to a sign-in or preview "
        "page. Download the raw file."
    ),
    rb"version https://git-lfs": "this is a Git LFS pointer, not the data. Run git lfs pull.",
    rb"%PDF-": "this is a PDF document. Export the data as CSV or JSON.",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x1f\x8b|(?s:.{257})ustar": (
        "only a single gzip or zstd stream is unpacked here. Unpack this archive first."
    ),
    rb"ARROW1|\xff\xff\xff\xff": "this is an Arrow file. Name the folder of its saved dataset.",
}


@dataclass
class Source:
    """Opened inputs that share their reading options. `files[i]` is the file behind `inputs[i]`."""

    files: list[InputFile]
    inputs: list[OpenedInput]
    splits: list[Splits]
    options: ReadOptions
    # The user's files that belong to the input, and aren't read: its test set, for one.
    _unread: list[Path]
    _warnings: list[str]
    _cleanup: ExitStack
    _looked_ahead: Iterator[PlacedChunk] | None = None

    @property
    def warnings(self) -> list[str]:
        found = (f"{opened.name}: {text}" for opened in self.inputs for text in opened.warnings)
        return [*self._warnings, *found]

    @property
    def paths(self) -> list[Path]:
        """The user's files and folders behind the inputs."""
        return [*(file.origin or file.path for file in self.files), *self._unread]

    @property
    def has_validation_rows(self) -> bool:
        """Whether it has validation files, or a column that may mark rows for validation."""
        return any(splits.is_validation or splits.holds_out for splits in self.splits)

    @property
    def size(self) -> int:
        return sum(file.path.stat().st_size for file in self.files)

    def chunks(self) -> Iterator[PlacedChunk]:
        looked_ahead, self._looked_ahead = self._looked_ahead, None
        return looked_ahead or self._cut()

    def look_ahead(self, until: Callable[[], bool]) -> None:
        """Find the first chunks now, while the driver would only wait, and keep them for the next
        call of `chunks`. After an error nothing is kept, so that call meets the error itself."""
        stream, found, size = self._cut(), [], 0
        with suppress(DataprepError):
            while size < _LOOK_AHEAD_BYTES and not until() and (placed := next(stream, None)):
                found.append(placed)
                size += len(pickle.dumps(placed))
            self._looked_ahead = chain(found, stream)

    def _cut(self) -> Iterator[PlacedChunk]:
        """Even an unfinished pass is closed in the end, as Windows can't delete an open copy."""
        chunks = self._cleanup.enter_context(closing(self._placed_chunks()))
        return (
            bundled(chunks, [file.text_bytes for file in self.files])
            if len(self.files) >= _MANY_FILES
            else chunks
        )

    def _placed_chunks(self) -> Generator[PlacedChunk, None, None]:
        before = 0
        for index, (file, opened) in enumerate(zip(self.files, self.inputs, strict=True)):
            for chunk in opened.chunks(self.options, self.splits[index]):
                yield PlacedChunk(index, chunk, before + file.bytes_read)
            before += file.path.stat().st_size


@contextmanager
def open_inputs(
    inputs: Any, options: ReadOptions, use: Use = "build", validation: Any = None
) -> Iterator[Source]:
    """`validation` is a further input, whose rows are all held out. `convert` doesn't read it."""
    with ExitStack() as stack:
        yield open_files(*find_files(inputs, options, use, validation, stack), stack)


class FoundFiles(NamedTuple):
    """One source's files, as `open_files` takes them."""

    files: list[InputFile]
    options: ReadOptions
    use: Use
    finder: InputFinder


def find_files(
    inputs: Any, options: ReadOptions, use: Use, validation: Any, stack: ExitStack
) -> FoundFiles:
    """A pipe is copied to a file here, so the files can be opened more than once."""
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="dataprep-"))
    finder = InputFinder(options, Path(scratch))
    held_out = [] if validation is None else finder.find(validation, "validation")
    files = finder.find(inputs, use, besides={file.path for file in held_out})
    if not files:
        raise UsageError("--val-file names the input itself. Name another file.")
    if use == "convert":
        finder.passed_over += [file.origin or file.path for file in held_out]
    else:
        files += held_out
    return FoundFiles(files, options, use, finder)


def open_files(
    files: list[InputFile], options: ReadOptions, use: Use, finder: InputFinder, stack: ExitStack
) -> Source:
    """`stack` gets what must be cleared away once the source has been read."""
    files, inputs = list(files), []
    # The columns of these two may be among those that --map makes.
    opening = replace(options, where=None, split_by=None) if options.map else options
    for index, file in enumerate(files):
        with errors_naming(file.name):
            files[index], opened = _open(file, finder, opening)
            opened.side.check_inner_keys(opened.parts)
        inputs.append(opened)
    splits = [
        _splits(file, opened, options, use) for file, opened in zip(files, inputs, strict=True)
    ]
    if options.dialog_column:
        # A validation file may number its dialogs as the training files do.
        for is_validation in (False, True):
            if chosen := [i for i, file in enumerate(files) if file.is_validation == is_validation]:
                shared = max(splits[i] for i in chosen)
                grouped = group_into_dialogs([inputs[i] for i in chosen], options, shared, stack)
                for index, opened in zip(chosen, grouped, strict=True):
                    inputs[index] = opened
    return Source(files, inputs, splits, options, finder.passed_over, finder.warnings, stack)


def _splits(file: InputFile, opened: OpenedInput, options: ReadOptions, use: Use) -> Splits:
    if file.is_validation or use == "exclusion":
        return Splits(file.is_validation)
    wanted = standard_name(options.dataset_split or "train")
    has_split_column = bool(opened.side.marks.splits)
    return Splits(
        False, wanted, holds_out=has_split_column and use == "build" and wanted == "train"
    )


def _open(
    file: InputFile, finder: InputFinder, options: ReadOptions
) -> tuple[InputFile, OpenedInput]:
    with file.open() as stream:
        start = stream.read(4096)
    if start.startswith((_PARQUET, *_WORKBOOKS)):
        if file.compression:  # these formats are read from the end
            with file.open() as stream:
                copy = finder.copy(file.name, stream, file.origin or file.path)
            file = replace(copy, is_validation=file.is_validation)
        return file, (open_parquet if start.startswith(_PARQUET) else open_workbook)(file, options)
    _refuse_if_not_data(start)
    named = "utf-8" if file.holds_records else options.encoding
    with file.open() as stream:
        encoding = named or detect_encoding(stream)
    return file, _open_text(file, encoding, options)


def _open_text(file: InputFile, encoding: str, options: ReadOptions) -> OpenedInput:
    with open_text(file, encoding) as text:
        head = text.peek(_HEAD_BYTES)
        if not head.strip():
            raise DataprepError("the input is empty. Check that the export finished.")
        _refuse_if_not_data(head[:4096])
        file.guessed_lines = guess_lines(head) * file.path.stat().st_size // len(head)
        if options.prose and not file.holds_records:
            return open_prose(file, encoding, options)
        if file.holds_records or _is_json(head):
            return open_json(file, encoding, head, options)
        if not text.ends_within(_HEAD_BYTES) and not after_last_line(head):
            limit = max(options.max_row_bytes, _HEAD_BYTES)
            head = text.peek(limit)
            if not text.ends_within(limit) and not after_last_line(head):
                cause = too_large(head, limit).reason
                raise DataprepError(f"line 1: {cause}: raise --max-row-mib, or check the file.")
    return open_table(file, encoding, head, options)


def _is_json(head: bytes) -> bool:
    """Judges by the first line or else by the next three, since the first may be broken."""
    if (comments := _COMMENTS.match(head)) and _JSON.match(head, comments.end()):
        raise DataprepError(
            "line 1: a comment or a Markdown fence stands before the JSON, which has neither. "
            "Delete it, and any at the end."
        )
    lines = head.split(b"\n", 4)[1:4]
    is_object = (line.startswith(b'{"') and line.rstrip().endswith(b"}") for line in lines if line)
    return bool(_JSON.match(head)) or (b'"' in head.split(b"\n", 1)[0] and sum(is_object) >= 2)


def _refuse_if_not_data(start: bytes) -> None:
    for pattern, message in _NOT_DATA.items():
        if re.match(pattern, start):
            raise DataprepError(message)
