"""What a format's reader yields: parts of about a chunk's size, which parse into records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from dataprep.core.conversation import Rejection
from dataprep.core.reasons import Reason
from dataprep.errors import DataprepError
from dataprep.options.declarations import ReadOptions
from dataprep.sources.streams import FileRange, TextStream, after_last_line, guess_lines
from dataprep.support.wording import preview

# Large enough that a task's fixed costs vanish, small enough to take a worker about 100 MB.
CHUNK_BYTES = 4 * 2**20
_SHORT_ROW_BYTES = 256
HEADER_AGAIN = Reason("header", "the header again", "Nothing is lost: joined exports repeat it.")
MERGED_ROWS = Reason(
    "merged-rows",
    "a cell looks like other rows, which a stray quote has taken in",
    "Delete that quote. If the cell is meant so, add",
    ("--quoting", "csv"),
)

# A worker's memory goes by rows too, so a chunk of very short ones is made smaller.
_MOST_LINES, _FEWER_LINES = 100_000, 30_000


def chunk_bytes(options: ReadOptions) -> int:
    """The input bytes in a chunk: fewer with --system, which lengthens every row."""
    added = len((options.system or "").encode(errors="replace"))
    return max(CHUNK_BYTES * _SHORT_ROW_BYTES // (_SHORT_ROW_BYTES + added), 1)


@dataclass(frozen=True)
class LazyRecords(Sequence[Any]):
    """Records that are made only when they are asked for, since most are read by column."""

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
class ParsedPart:
    """Records as the format gives them, with a `Rejection` in the place of each broken one."""

    lines: Sequence[int]
    last_lines: Sequence[int]
    records: Sequence[Any]
    # Returns the records as an Arrow table, or None if the parser can't vouch for all of them.
    table: Callable[[], pa.Table | None] | None = None
    # The records from a quicker parser, which loses the spelling of numbers. None where it fails.
    quick_records: Sequence[Any] | None = None
    # Records with a cell that looks like other rows, joined to it by a stray quote.
    suspected_merged_rows: list[int] = field(default_factory=list)
    # Of dialogs from one message a row: those that a filter or a mark left nothing of, with the
    # reason; those that have lost some messages; and those that are marked for validation.
    filtered: dict[int, Reason] = field(default_factory=dict)
    thinned: list[int] = field(default_factory=list)
    held_out: list[int] = field(default_factory=list)
    # After --map: each returned record laid over its input record, for the filters to read.
    beside: "ParsedPart | None" = None
    # See `Rows.joined`.
    joined: dict[int, dict[str, list[str]]] = field(default_factory=dict)
    # Of a bundle: each file's name, and how many of the records are its own.
    files: list[tuple[str, int]] = field(default_factory=list)

    @classmethod
    def of(cls, records: Iterable[tuple[int, int, Any]]) -> "ParsedPart":
        """From the first line, the last line and the value of each record."""
        lines, last_lines, values = list(map(list, zip(*records, strict=True))) or [[], [], []]
        return cls(lines, last_lines, values)

    def merged_rows(self) -> list[int]:
        """The suspected records with a cell that was closed by an inch mark, as in 27", and that
        holds no quote that a program would have doubled."""
        found = []
        for index in self.suspected_merged_rows:
            cells = self.records[index].values()
            if any("\n" in cell and cell[-1].isdigit() and '"' not in cell for cell in cells):
                found.append(index)
        return found

    def parse(self) -> "ParsedPart":
        """The driver parses some formats itself, and sends the result to a worker as a `Part`."""
        return self


class Part(Protocol):
    """A piece of an input that begins and ends at the edge of a record. It must pickle."""

    def parse(self) -> ParsedPart: ...


def in_parts(records: Iterator[tuple[int, int, Any]], options: ReadOptions) -> Iterator[ParsedPart]:
    """Gather records, given as for `ParsedPart.of`, into parts of about a chunk's size."""
    part, size, chunk_size = [], 0, chunk_bytes(options)
    for placed in records:
        part.append(placed)
        size += len(str(placed[2])) + 64
        if size >= chunk_size:
            yield ParsedPart.of(part)
            part, size = [], 0
    if part:
        yield ParsedPart.of(part)


def too_large(start: bytes, limit: int) -> Rejection:
    reason = Reason("too-large", f"larger than {limit / 2**20:g} MiB", "Raise --max-row-mib.")
    return Rejection(reason, preview(start))


def cut_at_records(
    text: TextStream,
    options: ReadOptions,
    last_record_end: Callable[[bytes], int],
    make_part: Callable[[bytes | FileRange, int], Part],
    has_stray_quote: Callable[[bytes], bool] = lambda block: False,
) -> Iterator[Part]:
    """Yield `make_part(data, first line)` for each piece of about a chunk's size.

    `last_record_end` gives the end of the last whole record in a block, or 0 if there is none.
    `has_stray_quote` says whether a record over --max-row-mib is one line with a stray quote.
    """
    size, limit = chunk_bytes(options), options.max_row_bytes
    while block := text.peek(size):
        line, edge = text.line, 0
        if (lines := guess_lines(block)) > _MOST_LINES:
            edge = last_record_end(block[: len(block) * _FEWER_LINES // lines])
        if edge := edge or (len(block) if text.ends_within(size) else last_record_end(block)):
            yield make_part(text.take(edge), line)
            size = chunk_bytes(options)
        elif size <= limit + 2:
            size = min(size * 2, limit + 3)
        elif not after_last_line(block):
            yield ParsedPart([line], [line], [too_large(block, limit)])
            text.skip_line()
        elif has_stray_quote(block):
            first_line = block.replace(b"\r", b"\n").index(b"\n")
            yield make_part(block[:first_line], line)
            text.skip_line()
        else:
            raise DataprepError(
                f"line {line}: a quoted cell runs on for more than "
                f"{limit / 2**20:g} MiB. Close its quote, or raise --max-row-mib."
            )
