"""Write the conversations as read, one JSON object a line."""

import json
from collections import Counter
from typing import Any, NamedTuple, Protocol

import numpy as np

from dataprep.core.aliases import Progress
from dataprep.core.codes import Note
from dataprep.core.wording import counted, rejection_alarm
from dataprep.options import ReadOptions
from dataprep.pipeline.job import no_usable_row
from dataprep.pipeline.task import commonest_reason
from dataprep.sources.open import open_dataset

_REJECTIONS_SHOWN = 10


class Sink(Protocol):
    def write(self, data: bytes, /) -> int: ...


class Converted(NamedTuple):
    rows: dict[str, int]
    guesses: list[str]
    warnings: list[str]


def convert(inputs: Any, options: ReadOptions, sink: Sink, progress: Progress) -> Converted:
    counts: Counter[str] = Counter()
    rejections: list[str] = []
    merged: list[str] = []
    trouble = None
    with open_dataset(inputs, options) as dataset:
        total = dataset.size
        for _, chunk, position in dataset.chunks():
            rows = chunk.read()
            lines = (
                json.dumps(c.as_json(), ensure_ascii=False) + "\n" for c in rows.conversations()
            )
            sink.write("".join(lines).encode())
            counts.update(read=len(rows), rejected=len(rows.rejected))
            reasons = {row: rejection.reason for row, rejection in rows.rejected.items()}
            trouble = trouble or commonest_reason(rows, reasons)
            for row in list(reasons)[: _REJECTIONS_SHOWN - len(rejections)]:
                rejections.append(f"{rows.place(row)}: rejected, {reasons[row]}.")
            suspects = np.flatnonzero(rows.notes & Note.MERGED_ROWS).tolist()
            merged += map(rows.place, suspects[: _REJECTIONS_SHOWN - len(merged)])
            progress("Converting", position, total, counts["read"])
        read, rejected = counts["read"], counts["rejected"]
        if read == rejected:
            raise no_usable_row([file.name for file in dataset.files], read, trouble)
        guesses = [f"{s.name}: {s.format}; {s.columns.describe()}" for s in dataset.sources]
        warnings = [*dataset.warnings, *rejections]
    if rejected > len(rejections):
        warnings.append(f"And {counted(rejected - len(rejections), 'more rejected row')}.")
    warnings += [f"{place}: a cell looks like rows that a stray quote took in." for place in merged]
    warnings += rejection_alarm(rejected, read)
    totals = {"read": read, "kept": read - rejected, "truncated": 0, "dropped": 0}
    return Converted({**totals, "rejected": rejected}, guesses, warnings)
