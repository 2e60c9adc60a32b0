"""Parse JSON records. The standard library defines what is right. Arrow's reader, four times as
fast, gets the parts whose records all have the shape of their first few, and orjson the others."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json

from dataprep.core.conversation import Rejection
from dataprep.core.wording import preview
from dataprep.sources.chunks import OnDemand, Parsed, too_large
from dataprep.sources.mapping.by_row import BadRow, parse_json

_SAMPLE_RECORDS = 32
# Keys that are data, such as ids, would each take a column, and deep nesting Arrow's stack.
_MAX_SCHEMA_CHARS = 2000
# Numbers to Arrow, and errors to the standard library.
_LAX_NUMBERS = (re.compile(rb"Inf\s*[,\]}]"), re.compile(rb"-NaN"))


def parse_record(raw: bytes) -> Any:
    """Keeps numbers as spelled, and accepts NaN."""
    try:
        return parse_json(raw.decode(errors="surrogateescape").lstrip("\ufeff"))
    except BadRow as error:
        return Rejection(str(error), preview(raw))


def parse_all(
    raws: list[bytes], lines: Sequence[int], last_lines: Sequence[int], limit: int
) -> Parsed:
    def record(index: int) -> Any:
        raw = raws[index]
        return parse_record(raw) if len(raw) <= limit else too_large(raw, limit)

    def draft(index: int) -> Any:
        try:
            return orjson.loads(raws[index]) if len(raws[index]) <= limit else None
        except orjson.JSONDecodeError:
            return None

    drafts = OnDemand(len(raws), draft)
    table = partial(_read_table, raws, drafts, limit)
    return Parsed(lines, last_lines, OnDemand(len(raws), record), table, drafts)


def _read_table(raws: list[bytes], drafts: Sequence[Any], limit: int) -> pa.Table | None:
    # Then no record can run on into the next, and one that holds two shows in the count.
    if not all(raw[:1] == b"{" and raw[-1:] == b"}" and len(raw) <= limit for raw in raws):
        return None
    data = b"\n".join(raws)
    try:
        # With every type given, Arrow takes no text for a date, and refuses what doesn't fit.
        shape = pa.infer_type(drafts[:_SAMPLE_RECORDS])
        if not pa.types.is_struct(shape) or len(str(shape)) > _MAX_SCHEMA_CHARS:
            return None
        if "double" in str(shape) and any(number.search(data) for number in _LAX_NUMBERS):
            return None
        if b"\0" in data:  # Arrow would stop there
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
