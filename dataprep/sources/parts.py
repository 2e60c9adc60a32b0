"""What a format's reader yields: parts of about a chunk's size, which parse into records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from dataprep.core.conversation import Rejection
from dataprep.core.wording import preview
from dataprep.options import ReadOptions

# Large enough that a task's fixed costs vanish, small enough to take a worker about 100 MB.
CHUNK_BYTES = 4 * 2**20
_SHORT_ROW_BYTES = 256


def chunk_bytes(options: ReadOptions) -> int:
    """The input bytes in a chunk. They are fewer with --system, which lengthens every row."""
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
    filtered: dict[int, str] = field(default_factory=dict)
    thinned: list[int] = field(default_factory=list)
    held_out: list[int] = field(default_factory=list)
    # Of a bundle: each file's name, and how many of the records are its own.
    files: list[tuple[str, int]] = field(default_factory=list)

    @classmethod
    def of(cls, records: Iterable[tuple[int, int, Any]]) -> "ParsedPart":
        """From the first line, the last line and the value of each record."""
        lines, last_lines, values = list(map(list, zip(*records, strict=True))) or [[], [], []]
        return cls(lines, last_lines, values)

    def merged_rows(self) -> list[int]:
        """Those of the suspects whose cell was closed by what looks like an inch mark, as in 27",
        and has no quote that a program would have doubled."""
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
    return Rejection(f"larger than {limit / 2**20:g} MiB: raise --max-row-mib", preview(start))
