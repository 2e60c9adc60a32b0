"""Parse JSON records. The standard library's parser defines the result, and two faster ones stand
in: Arrow's, four times as fast, where all of a part's records have one shape, and else orjson."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json

from dataprep.core.conversation import Rejection
from dataprep.core.reasons import BadRow
from dataprep.sources.mapping.cells import parse_json
from dataprep.sources.mapping.privacy import preview_without_notes
from dataprep.sources.parts import LazyRecords, ParsedPart, too_large
from dataprep.sources.streams import FileRange, line_ends, load, with_lf

# The white space that JSON allows between values.
BLANK = b" \t\r\n"
_SAMPLE_RECORDS = 32
# A larger schema means keys that are data, such as ids, or nesting that overflows Arrow's stack.
_MAX_SCHEMA_CHARS = 2000
# Arrow reads these spellings as numbers, and the standard library refuses them.
_LAX_NUMBERS = (re.compile(rb"Inf\s*[,\]}]"), re.compile(rb"-NaN"))
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MAX_DIGITS = 308


def parse_record(raw: bytes) -> Any:
    """Keeps numbers as spelled, and accepts NaN."""
    try:
        return parse_json(raw.decode(errors="surrogateescape").lstrip("\ufeff"))
    except BadRow as error:
        return Rejection(error.reason, preview_without_notes(raw.decode(errors="replace")))


def parse_all(
    raws: list[bytes], lines: Sequence[int], last_lines: Sequence[int], limit: int
) -> ParsedPart:
    def record(index: int) -> Any:
        raw = raws[index]
        return parse_record(raw) if len(raw) <= limit else too_large(raw, limit)

    def quick_record(index: int) -> Any:
        try:
            return orjson.loads(raws[index]) if len(raws[index]) <= limit else None
        except orjson.JSONDecodeError:
            return None

    quick_records = LazyRecords(len(raws), quick_record)
    table = partial(_read_table, raws, quick_records, limit)
    return ParsedPart(lines, last_lines, LazyRecords(len(raws), record), table, quick_records)


def _may_have_lax_number(data: bytes) -> bool:
    # Older releases of Arrow read an integer of any length, as infinity.
    is_too_long = b"0" * (_MAX_DIGITS + 1) in data.translate(_DIGITS_TO_ZERO)
    return is_too_long or any(number.search(data) for number in _LAX_NUMBERS)


def _read_table(raws: list[bytes], quick_records: Sequence[Any], limit: int) -> pa.Table | None:
    # Arrow ignores line ends. With braces at both ends of each line, lines that it joins or
    # divides change the row count, which is checked below.
    if not all(raw[:1] == b"{" and raw[-1:] == b"}" and len(raw) <= limit for raw in raws):
        return None
    data = b"\n".join(raws)
    try:
        # With every type given, Arrow takes no text for a date, and refuses what doesn't fit.
        shape = pa.infer_type(quick_records[:_SAMPLE_RECORDS])
        if not pa.types.is_struct(shape) or len(str(shape)) > _MAX_SCHEMA_CHARS:
            return None
        if "double" in str(shape) and _may_have_lax_number(data):
            return None
        if b"\0" in data:  # Arrow stops reading at a zero byte
            return None
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema(shape), unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pa.ArrowException, ValueError, OverflowError, RecursionError):
        return None
    return table if len(table) == len(raws) else None


@dataclass(frozen=True)
class JsonLinesPart:
    """Whole lines of JSON Lines, of which the first is `line`."""

    max_row_bytes: int
    data: bytes | FileRange
    line: int

    def parse(self) -> ParsedPart:
        data = with_lf(load(self.data))
        ends = [*line_ends(data).tolist(), len(data)]
        raws = [data[before + 1 : end].strip(BLANK) for before, end in pairwise([-1, *ends])]
        lines = [self.line + index for index, raw in enumerate(raws) if raw and not raw.isspace()]
        filled = [raws[line - self.line] for line in lines]
        return parse_all(filled, lines, lines, self.max_row_bytes)
