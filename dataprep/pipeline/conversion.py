"""Write the conversations as read, one JSON object a line."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from dataprep.core.codes import Note
from dataprep.options.values import as_list
from dataprep.pipeline.corpus import InputWatch, open_corpus
from dataprep.pipeline.counts import RowTally, Totals, tally_rows
from dataprep.pipeline.decide import curated_chunks
from dataprep.pipeline.spec import BuildSpec, SourceSpec
from dataprep.pipeline.stage import PlacedRows
from dataprep.pipeline.steps import Steps
from dataprep.pipeline.workers import Passes, Runner
from dataprep.sources.marks import OTHER_SPLIT, PRIVATE
from dataprep.store.files import Checksum
from dataprep.store.manifest import RowCounts, StepSummary
from dataprep.support.aliases import Progress
from dataprep.support.outputs import Output
from dataprep.support.wording import counted

_ROWS_SHOWN = 10


class Sink(Protocol):
    """Where the lines go: a file or stdout."""

    def write(self, data: bytes, /) -> int: ...


class Converted(NamedTuple):
    """What `convert` did. `descriptions` gives each input's format and columns."""

    rows: RowCounts
    descriptions: list[str]
    warnings: list[str]
    steps: list[StepSummary]


class _Receipt(RowTally):
    files: dict[str, Checksum]
    # Warnings about the first few rows that are rejected, and that may hold other rows.
    rejections: list[str]
    suspects: list[str]


@dataclass(frozen=True)
class _AsLines:
    """The last pass of `convert`."""

    folder: Path

    def receipt_file(self, chunk: int) -> Path:
        return self.folder / f"{chunk:06d}.json"

    def __call__(self, placed: PlacedRows) -> tuple[_Receipt, bytes]:
        curated = placed.content.load()
        rows = curated.rows
        rejected = list(rows.rejected.items())[:_ROWS_SHOWN]
        suspects = np.flatnonzero((rows.notes & Note.MERGED_ROWS != 0) & rows.is_live)
        receipt = _Receipt(
            **tally_rows(rows, rows.reasons, curated.changed),
            files={},
            rejections=[f"{rows.place(row)}: rejected, {why.reason}." for row, why in rejected],
            suspects=[
                f"{rows.place(row)}: a cell looks like rows that a stray quote took in."
                for row in suspects[:_ROWS_SHOWN].tolist()
            ],
        )
        lines = (json.dumps(row.as_json(), ensure_ascii=False) for row in rows.conversations())
        return receipt, "".join(f"{line}\n" for line in lines).encode()


def convert(
    spec: BuildSpec, sink: Sink, progress: Progress, output: Output | None = None
) -> Converted:
    """`output` is the file that the sink will replace, if it is one."""
    watch, receipts = InputWatch(), list[_Receipt]()
    with (
        open_corpus(_training_sources(spec), spec.excluded, "convert") as corpus,
        watch.explaining_failures(corpus.files),
        tempfile.TemporaryDirectory(prefix="dataprep-") as folder,
    ):
        if output:
            output.check(corpus.paths)
        steps = Steps(corpus, replace(spec.content, val_size=0.0))
        passes = Passes(Runner(), progress, corpus.size)
        chunks = curated_chunks(corpus, steps, passes, Path(folder), spec=None)
        for result in passes.run("Converting", _AsLines(Path(folder)), chunks):
            sink.write(result.extra)
            receipts.append(result.receipt)
        watch.check()
        totals = Totals(receipts)
        if not totals.kept:
            raise totals.no_usable_row([file.name for file in corpus.files])
        descriptions = [f"{i.name}: {i.format}; {i.columns.describe()}" for i in corpus.inputs]
        warnings = [*corpus.warnings, *_warnings(spec, receipts, totals)]
        return Converted(
            RowCounts(totals.read, totals.kept, 0, totals.dropped, totals.rejected),
            list(map(corpus.redacted, descriptions)),
            list(map(corpus.redacted, warnings)),
            steps.summary(totals.read, totals.set_aside, totals.changed),
        )


def _training_sources(spec: BuildSpec) -> list[SourceSpec]:
    """The validation files aren't read. Each source still names them all, so that none is taken
    for training rows or replaced by the output."""
    shared = [name for one in spec.sources if one.is_validation for name in as_list(one.inputs)]
    sources = []
    for source in spec.sources:
        if not source.is_validation:
            own = [] if source.val_file is None else as_list(source.val_file)
            sources.append(replace(source, val_file=[*shared, *own] or None))
    return sources


def _warnings(spec: BuildSpec, receipts: list[_Receipt], totals: Totals) -> list[str]:
    warnings = [text for receipt in receipts for text in receipt["rejections"]][:_ROWS_SHOWN]
    unnamed = totals.rejected - len(warnings)
    has_mix_or_split = any(source.share or source.val_file is not None for source in spec.sources)
    if has_mix_or_split or spec.content.val_size or spec.content.val_file:
        warnings.append("convert writes each kept row once: it makes no split and no mix.")
    if unnamed:
        warnings.append(f"And {counted(unnamed, 'more rejected row')}.")
    warnings += [text for receipt in receipts for text in receipt["suspects"]][:_ROWS_SHOWN]
    if reason := totals.commonest_rejection:
        warnings += totals.alarms or [f"The commonest reason: {reason.explained}"]
    for code in (PRIVATE, OTHER_SPLIT):
        if marked := [count for count in totals.reasons if count.reason.code == code]:
            rows = counted(sum(count.rows for count in marked), "row")
            warnings.append(f"Left out {rows} {marked[0].reason.explained}")
    return warnings
