"""Run a chunk's steps, and count what each does."""

from collections.abc import Iterable, Sequence

import numpy as np

from dataprep.core.codes import CURATION_NOTES
from dataprep.core.reasons import FILTERED
from dataprep.core.rows import Rows
from dataprep.curation.step import Settle, Step
from dataprep.options.declarations import SKIP
from dataprep.sources.chunks import Chunk
from dataprep.store.manifest import StepSummary

# By each step's name: the rows that it set aside, and those that it changed and kept.
Tally = dict[str, tuple[int, int]]
TOKENIZING = "tokenizing"
MARKS = "the data's marks"
_ORDER = (
    *("reading", MARKS, "--where", "--role", "--clean", "--redact", "--exclude", "--dedupe"),
    *("--near-duplicates", "the split", "--sample", TOKENIZING, "shares"),
)
# They neither set a row aside nor change it.
_UNCOUNTED = "--val-size", Settle.name


def apply_steps(chunk: Chunk, steps: Sequence[Step]) -> tuple[Rows, Tally]:
    rows, options = chunk.read(), chunk.options
    tally: Tally = {"reading": (len(rows.rejected), 0)}
    filtered = sum(reason.startswith(FILTERED) for reason in rows.dropped.values())
    thinned = int(np.count_nonzero((rows.notes & int(CURATION_NOTES))[rows.is_live]))
    is_filtered = bool(options.where) or SKIP in options.role_names.values()
    if is_filtered:
        tally["--where" if options.where else "--role"] = filtered, thinned
    # Internal notes, and the rows of another split.
    marked = len(rows.dropped) - filtered, 0 if is_filtered else thinned
    if any(marked):
        tally[MARKS] = marked
    for step in steps:
        before, rows = rows, step(rows)
        gone = len(rows.rejected) + len(rows.dropped) - len(before.rejected) - len(before.dropped)
        if step.name not in _UNCOUNTED:
            changed = int(np.count_nonzero((rows.notes != before.notes)[rows.is_live]))
            so_far = tally.get(step.name, (0, 0))  # --exclude may be two steps
            tally[step.name] = so_far[0] + gone, so_far[1] + changed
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
