"""Write the conversations as read, one JSON object a line."""

import json
from collections import Counter
from typing import Any, NamedTuple, Protocol

import numpy as np

from dataprep.core.aliases import Progress
from dataprep.core.codes import Note
from dataprep.core.outputs import Output
from dataprep.core.remedies import alarm, with_remedy
from dataprep.core.wording import counted
from dataprep.options import ReadOptions
from dataprep.pipeline.reasons import ReasonCount, commonest, count_reasons
from dataprep.pipeline.summary import no_usable_row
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


def convert(
    inputs: Any, options: ReadOptions, sink: Sink, progress: Progress, output: Output | None = None
) -> Converted:
    """`output` is the file that the sink will replace, if it is one."""
    counts: Counter[str] = Counter()
    rejections: list[str] = []
    merged: list[str] = []
    reason_counts: list[ReasonCount] = []
    with open_inputs(inputs, options) as source:
        if output:
            output.check(source.paths)
        total = source.size
        for _, chunk, bytes_read in source.chunks():
            rows = chunk.read()
            lines = (json.dumps(c.as_json(), ensure_ascii=False) for c in rows.conversations())
            sink.write("".join(f"{line}\n" for line in lines).encode())
            counts.update(read=len(rows), rejected=len(rows.rejected))
            reasons = {row: rejection.reason for row, rejection in rows.rejected.items()}
            reason_counts += count_reasons(rows, reasons)
            for row in list(reasons)[: _REJECTIONS_SHOWN - len(rejections)]:
                rejections.append(f"{rows.place(row)}: rejected, {reasons[row]}.")
            suspects = np.flatnonzero(rows.notes & Note.MERGED_ROWS).tolist()
            merged += map(rows.place, suspects[: _REJECTIONS_SHOWN - len(merged)])
            progress("Converting", bytes_read, total, counts["read"])
        read, rejected = counts["read"], counts["rejected"]
        reason = commonest(reason_counts)
        if read == rejected:
            raise no_usable_row([file.name for file in source.files], read, reason)
        descriptions = [f"{s.name}: {s.format}; {s.columns.describe()}" for s in source.inputs]
        warnings = [*source.warnings, *rejections]
    if rejected > len(rejections):
        warnings.append(f"And {counted(rejected - len(rejections), 'more rejected row')}.")
    warnings += [f"{place}: a cell looks like rows that a stray quote took in." for place in merged]
    if reason:
        advice = [f"The commonest reason: {with_remedy(reason['reason'])}"]
        warnings += alarm("rejected", rejected, read, reason["reason"]) or advice
    return Converted(RowCounts(read, read - rejected, 0, 0, rejected), descriptions, warnings)
