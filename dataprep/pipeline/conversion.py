"""Write the conversations as read, one JSON object a line."""

import json
from collections import Counter
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from dataprep.core.codes import Note
from dataprep.core.reasons import OTHER_SPLIT, PRIVATE
from dataprep.core.remedies import alarm, with_remedy
from dataprep.pipeline.corpus import open_corpus
from dataprep.pipeline.curating import plan_steps
from dataprep.pipeline.input_watch import InputWatch
from dataprep.pipeline.reasons import ReasonCount, commonest, count_reasons
from dataprep.pipeline.spec import BuildSpec
from dataprep.pipeline.summary import no_usable_row
from dataprep.pipeline.survey import Surveyor
from dataprep.pipeline.tally import apply_steps, summarize_steps
from dataprep.pipeline.workers import Runner
from dataprep.sources.inputs import as_list
from dataprep.store.manifest import RowCounts, StepSummary
from dataprep.support.aliases import Progress
from dataprep.support.outputs import Output
from dataprep.support.wording import counted

_REJECTIONS_SHOWN = 10


class Sink(Protocol):
    """Where the lines go: a file or stdout."""

    def write(self, data: bytes, /) -> int: ...


class Converted(NamedTuple):
    """What `convert` did. `descriptions` gives each input's format and columns."""

    rows: RowCounts
    descriptions: list[str]
    warnings: list[str]
    steps: list[StepSummary]


def convert(
    spec: BuildSpec, sink: Sink, progress: Progress, output: Output | None = None
) -> Converted:
    """`output` is the file that the sink will replace, if it is one."""
    counts: Counter[str] = Counter()
    rejections: list[str] = []
    merged: list[str] = []
    reason_counts: list[ReasonCount] = []
    tallies = []
    # The validation files aren't read. They are looked up so that none is taken for training rows
    # or replaced by the output.
    shared = [source.inputs for source in spec.sources if source.is_validation]
    sources = []
    for one in spec.sources:
        if not one.is_validation:
            named = [*shared, *([] if one.val_file is None else [one.val_file])]
            sources.append(replace(one, val_file=[i for n in named for i in as_list(n)] or None))
    watch = InputWatch()
    with (
        open_corpus(sources, spec.excluded, "convert") as source,
        watch.explaining_failures(source.files),
    ):
        if output:
            output.check(source.paths)
        total = source.size
        steps_of = plan_steps(Surveyor(source, Runner(), progress), spec.content)
        for index, (input_index, chunk, bytes_read) in enumerate(source.chunks()):
            rows, tally = apply_steps(chunk, steps_of(index, input_index))
            tallies.append(tally)
            lines = (json.dumps(c.as_json(), ensure_ascii=False) for c in rows.conversations())
            sink.write("".join(f"{line}\n" for line in lines).encode())
            counts.update(read=len(rows), rejected=len(rows.rejected), dropped=len(rows.dropped))
            reasons = {row: rejection.reason for row, rejection in rows.rejected.items()}
            reason_counts += count_reasons(rows, reasons | rows.dropped)
            for row in list(reasons)[: _REJECTIONS_SHOWN - len(rejections)]:
                rejections.append(f"{rows.place(row)}: rejected, {reasons[row]}.")
            suspects = np.flatnonzero((rows.notes & Note.MERGED_ROWS != 0) & rows.is_live).tolist()
            merged += map(rows.place, suspects[: _REJECTIONS_SHOWN - len(merged)])
            progress("Converting", bytes_read, total, counts["read"])
        watch.check()
        read, rejected, dropped = counts["read"], counts["rejected"], counts["dropped"]
        if read == rejected + dropped:
            raise no_usable_row([f.name for f in source.files], read, commonest(reason_counts))
        reason = commonest([count for count in reason_counts if count["outcome"] == "rejected"])
        descriptions = [f"{s.name}: {s.format}; {s.columns.describe()}" for s in source.inputs]
        descriptions = list(map(source.redacted, descriptions))
        warnings = list(map(source.redacted, [*source.warnings, *rejections]))
    if (
        any(s.share or s.val_file is not None for s in spec.sources)
        or spec.content.val_size
        or spec.content.val_file
    ):
        warnings.append("convert writes each kept row once: it makes no split and no mix.")
    if rejected > len(rejections):
        warnings.append(f"And {counted(rejected - len(rejections), 'more rejected row')}.")
    warnings += [f"{place}: a cell looks like rows that a stray quote took in." for place in merged]
    if reason:
        advice = [f"The commonest reason: {with_remedy(reason['reason'])}"]
        warnings += alarm("rejected", rejected, read, reason["reason"]) or advice
    private = [count for count in reason_counts if count["reason"].startswith(PRIVATE)]
    if private:
        rows_lost = counted(sum(count["count"] for count in private), "row")
        warnings.append(f"Left out {rows_lost} {with_remedy(private[0]['reason'])}")
    other_splits = [count for count in reason_counts if count["reason"].startswith(OTHER_SPLIT)]
    if other_splits:
        rows_lost = counted(sum(count["count"] for count in other_splits), "row")
        warnings.append(f"Left out {rows_lost} {with_remedy(other_splits[0]['reason'])}")
    totals = RowCounts(read, read - rejected - dropped, 0, dropped, rejected)
    return Converted(totals, descriptions, warnings, summarize_steps(tallies, read))
