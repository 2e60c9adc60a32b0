"""Run a chunk's steps, and count what each does."""

from collections.abc import Iterable, Sequence

import numpy as np

from dataprep.core.codes import CURATION_NOTES
from dataprep.core.rows import Rows
from dataprep.curation.steps import Settle, Step
from dataprep.options import SKIP
from dataprep.sources.chunks import Chunk
from dataprep.store.manifest import StepSummary

# By each step's name: the rows that it set aside, and those that it changed and kept.
Tally = dict[str, tuple[int, int]]
TOKENIZING = "tokenizing"
_ORDER = (
    *("reading", "--where", "--role", "--clean", "--redact", "--exclude", "--dedupe"),
    *("--near-duplicates", "the split", "--sample", TOKENIZING, "shares"),
)
# They neither set a row aside nor change it.
_UNCOUNTED = "--val-size", Settle.name


def apply_steps(chunk: Chunk, steps: Sequence[Step]) -> tuple[Rows, Tally]:
    rows, options = chunk.read(), chunk.options
    tally: Tally = {"reading": (len(rows.rejected), 0)}
    if options.where or SKIP in options.role_names.values():
        thinned = np.count_nonzero((rows.notes & int(CURATION_NOTES))[rows.is_live])
        tally["--where" if options.where else "--role"] = len(rows.dropped), int(thinned)
    for step in steps:
        before, rows = rows, step(rows)
        gone = len(rows.rejected) + len(rows.dropped) - len(before.rejected) - len(before.dropped)
        if step.name not in _UNCOUNTED:
            tally[step.name] = (
                gone,
                int(np.count_nonzero((rows.notes != before.notes)[rows.is_live])),
            )
    return rows, tally


def summarize_steps(tallies: Iterable[Tally], read: int) -> list[StepSummary]:
    totals: dict[str, np.ndarray] = {}
    for tally in tallies:
        for name, counts in tally.items():
            totals[name] = totals.get(name, 0) + np.array(counts)
    found = []
    for name in sorted(totals, key=lambda name: (*_ORDER, name).index(name)):
        set_aside, changed = totals[name].tolist()
        read -= set_aside
        found.append(StepSummary(name, set_aside, changed, rows_left=read))
    return found
