"""Put small files together into one chunk. Each chunk costs a task, a shard and a ledger part."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dataprep.sources.chunks import Chunk, PlacedChunk, errors_naming
from dataprep.sources.formats.csv_cells import TablePart
from dataprep.sources.parts import ParsedPart, Part, chunk_bytes

# A file is small if a chunk has room for so many like it.
_LEAST_FILES = 16


@dataclass(frozen=True)
class _Bundle:
    """The parts of inputs that follow each other, each with its file's name."""

    parts: list[tuple[str, Part]]

    def parse(self) -> ParsedPart:
        records: list[tuple[int, int, Any]] = []
        marks = ParsedPart([], [], [])
        for name, part in self.parts:
            with errors_naming(name):
                parsed = part.parse_few() if isinstance(part, TablePart) else part.parse()
                before = len(records)
                records += zip(parsed.lines, parsed.last_lines, parsed.records, strict=True)
            marks.files.append((name, len(records) - before))
            marks.suspected_merged_rows += [before + row for row in parsed.suspected_merged_rows]
            marks.thinned += [before + row for row in parsed.thinned]
            marks.held_out += [before + row for row in parsed.held_out]
            marks.filtered |= {before + row: reason for row, reason in parsed.filtered.items()}
            marks.joined |= {before + row: texts for row, texts in parsed.joined.items()}
        whole = ParsedPart.of(records)
        return replace(marks, lines=whole.lines, last_lines=whole.last_lines, records=whole.records)


def bundled(chunks: Iterator[PlacedChunk], input_bytes: list[int]) -> Iterator[PlacedChunk]:
    held: list[PlacedChunk] = []
    size = 0
    for placed in chunks:
        room, file_bytes = chunk_bytes(placed.chunk.options), input_bytes[placed.input_index]
        is_small = file_bytes * _LEAST_FILES <= room and not placed.chunk.columns.instances
        if held and not (is_small and size < room and _follows(held[-1], placed)):
            yield _as_one(held)
            held, size = [], 0
        if is_small:
            held.append(placed)
            size += file_bytes
        else:
            yield placed
    if held:
        yield _as_one(held)


def _follows(earlier: PlacedChunk, later: PlacedChunk) -> bool:
    """Whether it is of the next input, and is read in the same way."""
    one, other = earlier.chunk, later.chunk
    is_alike = replace(one, file=other.file, part=other.part) == other
    return is_alike and later.input_index == earlier.input_index + 1


def _as_one(held: list[PlacedChunk]) -> PlacedChunk:
    bundle = _Bundle([(placed.chunk.file, placed.chunk.part) for placed in held])
    chunk: Chunk = replace(held[0].chunk, file="", part=bundle)
    return held[0]._replace(chunk=chunk, bytes_read=held[-1].bytes_read) if held[1:] else held[0]
