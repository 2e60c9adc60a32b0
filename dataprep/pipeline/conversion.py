"""Write the conversations as read, one JSON object a line."""

import json
from collections import Counter
from typing import Any, NamedTuple, Protocol

import numpy as np

from dataprep.core.aliases import Progress
from dataprep.core.codes import Note
from dataprep.core.wording import counted, rejection_alarm
from dataprep.options import ReadOptions
from dataprep.pipeline.summary import no_usable_row
from dataprep.pipeline.task import commonest_reason
from dataprep.sources.open import open_inputs
from dataprep.store.manifest import RowCounts

_REJECTIONS_SHOWN = 10


class Sink(Protocol):
    """Where the lines go: a file or stdout."""

    def write(self, data: bytes, /) -> int: ...


class Converted(NamedTuple):
    """What `convert` did. `descriptions` gives each input's format and columns."""

    rows: RowCounts
    descriptions: list[str]
    warnings: list[str]


def convert(inputs: Any, options: ReadOptions, sink: Sink, progress: Progress) -> Converted:
    counts: Counter[str] = Counter()
    rejections: list[str] = []
    merged: list[str] = []
    reason = None
    with open_inputs(inputs, options) as source:
        total = source.size
        for _, chunk, bytes_read in source.chunks():
            rows = chunk.read()
            lines = (json.dumps(c.as_json(), ensure_ascii=False) for c in rows.conversations())
            sink.write("".join(f"{line}\n" for line in lines).encode())
            counts.update(read=len(rows), rejected=len(rows.rejected))
            reasons = {row: rejection.reason for row, rejection in rows.rejected.items()}
            reason = reason or commonest_reason(rows, reasons)
            for row in list(reasons)[: _REJECTIONS_SHOWN - len(rejections)]:
                rejections.append(f"{rows.place(row)}: rejected, {reasons[row]}.")
            suspects = np.flatnonzero(rows.notes & Note.MERGED_ROWS).tolist()
            merged += map(rows.place, suspects[: _REJECTIONS_SHOWN - len(merged)])
            progress("Converting", bytes_read, total, counts["read"])
        read, rejected = counts["read"], counts["rejected"]
        if read == rejected:
            raise no_usable_row([file.name for file in source.files], read, reason)
        descriptions = [f"{s.name}: {s.format}; {s.columns.describe()}" for s in source.inputs]
        warnings = [*source.warnings, *rejections]
    if rejected > len(rejections):
        warnings.append(f"And {counted(rejected - len(rejections), 'more rejected row')}.")
    warnings += [f"{place}: a cell looks like rows that a stray quote took in." for place in merged]
    warnings += rejection_alarm(rejected, read)
    return Converted(RowCounts(read, read - rejected, 0, 0, rejected), descriptions, warnings)
