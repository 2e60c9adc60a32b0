"""A chunk: a piece of one input that any worker can read alone."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from dataprep.errors import DataprepError, Interrupted
from dataprep.options import ReadOptions
from dataprep.records import Rejection, Rows
from dataprep.sources.columns import Columns, find_columns
from dataprep.sources.messages import BadRow, MessageReader
from dataprep.text import preview

# Large enough that a task's fixed costs vanish, small enough for a worker to stay near 250 MB.
CHUNK_BYTES = 4 * 2**20
_PAIR = ("user", "assistant")
Plain = tuple[tuple[str, ...], tuple[str, ...]]


@dataclass
class Parsed:
    """Records as the format gives them: objects, or a `Rejection` in the place of a broken one."""

    lines: Sequence[int]
    last_lines: Sequence[int]
    records: Sequence[Any]
    # Where set, a record is a tuple of text cells under these names, with LF line ends.
    names: Sequence[str] | None = None
    # Parses a record again with its numbers as spelled, where the first parser didn't keep that.
    respell: Callable[[int], Any] | None = None
    # Records that went through a decoder that lets invalid text pass.
    unchecked: set[int] = field(default_factory=set)
    swallowing: list[int] = field(default_factory=list)

    def record(self, index: int) -> Any:
        record = self.records[index]
        if isinstance(record, Rejection):
            return record
        if self.names is not None:
            return dict(zip(self.names, record, strict=True))
        return self.respell(index) if self.respell else record


class Part(Protocol):
    def parse(self) -> Parsed: ...


@dataclass
class Records:
    """A part that the driver has parsed already."""

    lines: list[int] = field(default_factory=list)
    last_lines: list[int] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)

    def parse(self) -> Parsed:
        everything = set(range(len(self.records)))
        return Parsed(self.lines, self.last_lines, self.records, unchecked=everything)


def in_parts(records: Iterator[tuple[int, int, Any]]) -> Iterator[Records]:
    """Gather (line, last line, record) into parts of about a chunk's size."""
    part, size = Records(), 0
    for line, last_line, record in records:
        part.lines.append(line)
        part.last_lines.append(last_line)
        part.records.append(record)
        size += len(str(record)) + 64
        if size >= CHUNK_BYTES:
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
class Source:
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
            parsed = self.part.parse()
        mapper = _Mapper(self)
        count = len(parsed.records)
        rows = Rows(
            self.file, self.unit, parsed.lines, parsed.last_lines, [()] * count, [()] * count
        )
        rows.swallowing = parsed.swallowing
        shortcut = mapper.shortcut(parsed)
        for index, record in enumerate(parsed.records):
            if index not in parsed.unchecked and (plain := shortcut(record)):
                rows.roles[index], rows.texts[index] = plain
            else:
                mapper.read_into(rows, index, parsed.record(index))
        if self.options.strict and rows.rejected:
            index, rejection = next(iter(rows.rejected.items()))
            raise DataprepError(
                f"{rows.place(index)}: {rejection.reason}. "
                "Mend the row, or leave out --strict to set it aside."
            )
        return rows


class _Mapper:
    """`read_into` defines what a record means. The shortcuts take only the records for which it
    has nothing to convert or reject, at a tenth of the cost, and return None for the rest."""

    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self._reader = MessageReader(chunk.options)
        self._layouts: dict[tuple[str, ...], tuple[Columns, bool]] = {}
        system = self._reader.text(chunk.options.system)
        self._system = (system,) if system.strip() else ()
        self._pair_roles = ("system", *_PAIR) if self._system else _PAIR

    def read_into(self, rows: Rows, index: int, record: Any) -> None:
        if isinstance(record, Rejection):
            rows.rejected[index] = record
            return
        try:
            if isinstance(record, list):
                conversation = self._reader.conversation({"m": record}, Columns(messages="m"))
            elif isinstance(record, Mapping):
                conversation = self._reader.conversation(record, self._layout(record)[0])
            else:
                raise BadRow("not a JSON object")
        except BadRow as error:
            rows.rejected[index] = Rejection(str(error), _start_of(record))
            return
        rows.roles[index] = tuple(message["role"] for message in conversation.messages)
        rows.texts[index] = tuple(message["content"] for message in conversation.messages)
        if not conversation.is_plain:
            rows.rich[index] = conversation

    def _layout(self, record: Mapping[str, Any]) -> tuple[Columns, bool]:
        """A record's columns, and whether they are a bare pair or a bare list of messages."""
        keys = tuple(record)
        if keys not in self._layouts:
            columns = self._chunk.columns
            if self._chunk.keys_vary:
                # Failing that, the file's own columns will name what this record lacks.
                with suppress(DataprepError):
                    columns = find_columns(keys, self._chunk.options)
            bare = columns.is_pair or columns == Columns(messages=columns.messages)
            self._layouts[keys] = columns, bare
        return self._layouts[keys]

    def shortcut(self, parsed: Parsed) -> Callable[[Any], Plain | None]:
        columns = self._chunk.columns
        if self._chunk.options.keep_whitespace or (parsed.names and not columns.is_pair):
            return lambda record: None
        return self._object if parsed.names is None else self._cells

    def _cells(self, cells: Any) -> Plain | None:
        if type(cells) is tuple and (prompt := cells[0].strip()) and (answer := cells[1].strip()):
            return self._pair_roles, (*self._system, prompt, answer)
        return None

    def _object(self, record: Any) -> Plain | None:
        if type(record) is not dict:
            return None
        columns, bare = self._layout(record)
        if not bare:
            return None
        if columns.messages:
            return self._dialog(record.get(columns.messages))
        prompt, answer = record.get(columns.prompt), record.get(columns.answer)
        if (
            type(prompt) is str
            and type(answer) is str
            and "\r" not in prompt
            and "\r" not in answer
        ):
            return self._cells((prompt, answer))
        return None

    def _dialog(self, items: Any) -> Plain | None:
        if type(items) is not list or not items or type(items[0]) is not dict:
            return None
        speaker, said = ("role", "content") if "role" in items[0] else ("from", "value")
        names = self._reader.roles
        try:
            roles = tuple([names[item[speaker]] for item in items if len(item) == 2])
            texts = tuple([str.strip(item[said]) for item in items])
        except (KeyError, TypeError):
            return None
        if len(roles) != len(texts) or not all(texts) or any("\r" in text for text in texts):
            return None
        if set(roles) - {"system"} != set(_PAIR):
            return None
        if self._system and roles[0] != "system":
            return ("system", *roles), (*self._system, *texts)
        return roles, texts


def _start_of(record: Any) -> str:
    try:
        return preview(json.dumps(record, ensure_ascii=False, default=str))
    except (RecursionError, TypeError, ValueError):
        return ""
