"""All the inputs of one command, each opened by what it holds and not by its extension."""

import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from dataprep.errors import DataprepError
from dataprep.options import ReadOptions
from dataprep.sources.charsets import detect_encoding
from dataprep.sources.chunks import Chunk, Source, naming, too_large
from dataprep.sources.dialogs import grouped
from dataprep.sources.formats.csv import open_table
from dataprep.sources.formats.excel import open_workbook
from dataprep.sources.formats.json import open_json
from dataprep.sources.formats.parquet import open_parquet
from dataprep.sources.inputs import InputFinder
from dataprep.sources.scratch import scratch_database
from dataprep.sources.streams import InputFile, after_last_line, open_text

_HEAD_BYTES = 2**20
_LOOK_AHEAD_BYTES = 4 * 2**20
_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(\{\s*["}\']|\[\s*[\[{\]]|[\[{]\s*$)')
_REMARKS = re.compile(rb"(\s*(```|//|/\*|# )[^\n]*\n)+")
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
# A chunk, after the index of its source and before the input bytes read so far.
Placed = tuple[int, Chunk, int]


@dataclass
class Dataset:
    files: list[InputFile]
    sources: list[Source]
    options: ReadOptions
    _warnings: list[str]
    _begun: Iterator[Placed] | None = None

    @property
    def warnings(self) -> list[str]:
        found = (f"{source.name}: {text}" for source in self.sources for text in source.warnings)
        return [*self._warnings, *found]

    @property
    def size(self) -> int:
        return sum(file.path.stat().st_size for file in self.files)

    def chunks(self) -> Iterator[Placed]:
        begun, self._begun = self._begun, None
        return begun or self._cut()

    def look_ahead(self, until: Callable[[], bool]) -> None:
        """Find the first chunks for the next call of `chunks`, while there is nothing else to do.
        Most are only places in a file. An error is left for that call to meet in its turn."""
        stream, found, size = self._cut(), [], 0
        with suppress(DataprepError):
            while size < _LOOK_AHEAD_BYTES and not until() and (placed := next(stream, None)):
                found.append(placed)
                size += len(pickle.dumps(placed))
            self._begun = chain(found, stream)

    def _cut(self) -> Iterator[Placed]:
        before = 0
        for index, (file, source) in enumerate(zip(self.files, self.sources, strict=True)):
            for chunk in source.chunks(self.options):
                yield index, chunk, before + file.bytes_read
            before += file.path.stat().st_size


@contextmanager
def open_dataset(inputs: Any, options: ReadOptions) -> Iterator[Dataset]:
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="dataprep-"))
        finder = InputFinder(options, Path(scratch))
        files, sources = finder.find(inputs), []
        for index, file in enumerate(files):
            with naming(file.name):
                files[index], source = _open(file, finder, options)
            sources.append(source)
        if options.dialog_column:
            owners = stack.enter_context(scratch_database())
            sources = [grouped(source, options, owners) for source in sources]
        yield Dataset(files, sources, options, finder.warnings)


def _open(file: InputFile, finder: InputFinder, options: ReadOptions) -> tuple[InputFile, Source]:
    with file.open() as stream:
        start = stream.read(4096)
    if start.startswith((_PARQUET, *_WORKBOOKS)):
        if file.compression:  # these formats are read from the end
            with file.open() as stream:
                file = finder.copy(file.name, stream)
        return file, (open_parquet if start.startswith(_PARQUET) else open_workbook)(file, options)
    _refuse_if_not_data(start)
    with file.open() as stream:
        encoding = "utf-8" if file.holds_records else options.encoding or detect_encoding(stream)
    with open_text(file, encoding) as text:
        head = text.peek(_HEAD_BYTES)
        if not head.strip():
            raise DataprepError("the input is empty. Check that the export finished.")
        _refuse_if_not_data(head[:4096])
        if file.holds_records or _is_json(head):
            return file, open_json(file, encoding, head, options)
        if not text.ends_within(_HEAD_BYTES) and not after_last_line(head):
            limit = max(options.max_row_bytes, _HEAD_BYTES)
            head = text.peek(limit)
            if not text.ends_within(limit) and not after_last_line(head):
                raise DataprepError(f"line 1: {too_large(head, limit).reason}, or check the file.")
    return file, open_table(file, encoding, head, options)


def _is_json(head: bytes) -> bool:
    """By the first line, or by the next ones, since the first may be the broken one."""
    if (remarks := _REMARKS.match(head)) and _JSON.match(head, remarks.end()):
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
