"""A chunk: a piece of one input that any worker can read alone."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from dataprep.core.codes import Note
from dataprep.core.conversation import Conversation, Rejection
from dataprep.core.rows import Extras, Messages, Rows, Turns
from dataprep.core.wording import preview
from dataprep.errors import DataprepError, Interrupted
from dataprep.options import ReadOptions
from dataprep.sources.mapping import by_column
from dataprep.sources.mapping.by_row import BadRow, MessageReader
from dataprep.sources.mapping.columns import Columns, UnknownColumns, find_columns

# Large enough that a task's fixed costs vanish, small enough to take a worker about 100 MB.
CHUNK_BYTES = 4 * 2**20
_SHORT_ROW_BYTES = 256


def chunk_bytes(options: ReadOptions) -> int:
    """How much input makes a chunk: less, if --system lengthens each row."""
    added = len((options.system or "").encode(errors="replace"))
    return max(CHUNK_BYTES * _SHORT_ROW_BYTES // (_SHORT_ROW_BYTES + added), 1)


@dataclass(frozen=True)
class OnDemand(Sequence[Any]):
    """Records that are made only if asked for."""

    size: int
    make: Callable[[int], Any]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return map(self.make, range(self.size))

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.size)[index]
        return self.make(chosen) if isinstance(chosen, int) else list(map(self.make, chosen))


@dataclass
class Parsed:
    """Records as the format gives them: objects, or a `Rejection` in the place of a broken one."""

    lines: Sequence[int]
    last_lines: Sequence[int]
    records: Sequence[Any]
    # Gives the same records by column, where a parser can, and all their text is valid.
    table: Callable[[], pa.Table | None] = lambda: None
    # The same records, from a quicker parser that respells numbers, and gives None where it fails.
    drafts: Sequence[Any] | None = None
    suspected_merged_rows: list[int] = field(default_factory=list)


class Part(Protocol):
    def parse(self) -> Parsed: ...


@dataclass
class Records:
    """A part that the driver has parsed already."""

    lines: list[int] = field(default_factory=list)
    last_lines: list[int] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)

    def parse(self) -> Parsed:
        return Parsed(self.lines, self.last_lines, self.records)


def in_parts(records: Iterator[tuple[int, int, Any]], options: ReadOptions) -> Iterator[Records]:
    """Gather (line, last line, record) into parts of about a chunk's size."""
    part, size, full = Records(), 0, chunk_bytes(options)
    for line, last_line, record in records:
        part.lines.append(line)
        part.last_lines.append(last_line)
        part.records.append(record)
        size += len(str(record)) + 64
        if size >= full:
            yield part
            part, size = Records(), 0
    if part.records:
        yield part


def too_large(start: bytes, limit: int) -> Rejection:
    return Rejection(f"larger than {limit / 2**20:g} MiB: raise --max-row-mib", preview(start))


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put the file's name before the message of any error in reading it."""
    try:
        yield
    except Interrupted:
        raise
    except DataprepError as error:
        joint = ", " if str(error).startswith(("line ", "row ")) else ": "
        raise DataprepError(f"{file}{joint}{error}") from None
    except OSError as error:
        raise Interrupted(
            f"{file}: {error.strerror or error}. Check that it can be read."
        ) from None


@dataclass
class OpenedInput:
    """An input whose format is known. `parts` reads it from the start, each time it is called."""

    name: str
    format: str
    columns: Columns
    parts: Callable[[], Iterator[Part]]
    unit: str = "line"
    # JSON records need not share their keys, so each is matched by its own.
    keys_vary: bool = False
    # Whether many records may share a line, so that a position needs the record's number too.
    shares_lines: bool = False
    warnings: list[str] = field(default_factory=list)

    def chunks(self, options: ReadOptions) -> Iterator["Chunk"]:
        with naming(self.name):
            for part in self.parts():
                yield Chunk(self.name, self.unit, part, self.columns, self.keys_vary, options)


@dataclass(frozen=True)
class Chunk:
    file: str
    unit: str
    part: Part
    columns: Columns
    keys_vary: bool
    options: ReadOptions

    def read(self) -> Rows:
        with naming(self.file):
            rows = _Mapper(self).rows(self.part.parse())
        if self.options.strict and rows.rejected:
            index, rejection = next(iter(rows.rejected.items()))
            raise DataprepError(
                f"{rows.place(index)}: {rejection.reason}. "
                "Mend the row, or leave out --strict to set it aside."
            )
        return rows


class _Mapper:
    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self._reader = MessageReader(chunk.options)
        self._layouts: dict[tuple[str, ...], Columns] = {}

    def rows(self, parsed: Parsed) -> Rows:
        taken, parts = self._plain(parsed)
        conversations, rejected = {}, {}
        for index in np.flatnonzero(~taken).tolist():
            read = self._conversation(parsed.records[index])
            if isinstance(read, Rejection):
                rejected[index] = read
            else:
                conversations[index] = read
        notes = np.zeros(len(taken), np.int32)
        notes[parsed.suspected_merged_rows] = Note.MERGED_ROWS
        return Rows(
            self._chunk.file,
            self._chunk.unit,
            parsed.lines,
            parsed.last_lines,
            Turns.gather(len(taken), [*parts, Messages.of(conversations)]),
            notes,
            in_validation=np.zeros(len(taken), bool),
            extras={row: Extras.of(c) for row, c in conversations.items() if not c.is_plain},
            rejected=rejected,
        )

    def _plain(self, parsed: Parsed) -> by_column.Plain:
        columns, options = self._chunk.columns, self._chunk.options
        if options.keep_whitespace:
            return by_column.Plain.none_of(len(parsed.records))
        if (table := parsed.table()) is not None and self._chunk.keys_vary:
            shared = self._shared_layout(table.column_names)
            table, columns = (table, shared) if shared else (None, columns)
        if table is None and (table := by_column.as_table(self._alike(parsed), columns)) is None:
            return by_column.Plain.none_of(len(parsed.records))
        return by_column.plain_rows(table, columns, self._reader, self._reader.text(options.system))

    def _alike(self, parsed: Parsed) -> Iterator[Any]:
        """The records, with None for each that has other columns than the file's."""
        for record in parsed.drafts or parsed.records:
            is_alike = type(record) is dict and self._layout(record) == self._chunk.columns
            yield record if is_alike else None

    def _shared_layout(self, keys: list[str]) -> Columns | None:
        """The columns of every record that has the file's required ones and any more of `keys`.
        None if that depends on which it has, as where "context" stands in for "input"."""
        required, options = self._chunk.columns.required, self._chunk.options
        try:
            columns = find_columns(keys, options)
            optional = set(columns.names) - set(required.names)
            without = find_columns([key for key in keys if key not in optional], options)
        except UnknownColumns:  # the file's were guessed from what they hold
            return self._chunk.columns if set(self._chunk.columns.names) <= set(keys) else None
        except DataprepError:
            return None
        return columns if columns.required == without == required else None

    def _conversation(self, record: Any) -> Conversation | Rejection:
        if isinstance(record, Rejection):
            return record
        try:
            if isinstance(record, list):
                return self._reader.conversation({"m": record}, Columns(messages="m"))
            if isinstance(record, Mapping):
                return self._reader.conversation(record, self._layout(record))
            raise BadRow("not a JSON object")
        except BadRow as error:
            return Rejection(str(error), _start_of(record))

    def _layout(self, record: Mapping[str, Any]) -> Columns:
        keys = tuple(record)
        if keys not in self._layouts:
            columns = self._chunk.columns
            if self._chunk.keys_vary:
                # Failing that, the file's own columns will name what this record lacks.
                with suppress(DataprepError):
                    columns = find_columns(keys, self._chunk.options)
            self._layouts[keys] = columns
        return self._layouts[keys]


def _start_of(record: Any) -> str:
    try:
        return preview(json.dumps(record, ensure_ascii=False, default=str))
    except (RecursionError, TypeError, ValueError):
        return ""
