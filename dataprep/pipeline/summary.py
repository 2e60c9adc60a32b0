"""Add up the receipts of a job into its manifest."""

from collections import Counter
from collections.abc import Iterator

from dataprep import __version__
from dataprep.core.codes import SPLITS
from dataprep.core.hub import DEFAULT_MODEL
from dataprep.core.remedies import with_remedy
from dataprep.core.wording import counted
from dataprep.errors import DataprepError
from dataprep.pipeline.job import Job
from dataprep.pipeline.reasons import ReasonCount, commonest
from dataprep.pipeline.resume import identity
from dataprep.pipeline.task import Receipt
from dataprep.store.files import Checksum
from dataprep.store.manifest import EngineSummary, InputSummary, Manifest, RowCounts
from dataprep.tokenization.loading import BYTES


def summarize(
    job: Job, receipts: list[Receipt], tokenizer_files: dict[str, Checksum], date: str
) -> Manifest:
    outcomes: Counter[str] = Counter()
    input_rows: Counter[int] = Counter()
    checksums = dict(tokenizer_files)
    for receipt in receipts:
        outcomes.update(receipt["outcomes"])
        input_rows[receipt["input_index"]] += sum(receipt["outcomes"].values())
        checksums |= receipt["files"]
    read, kept = outcomes.total(), outcomes["kept"] + outcomes["truncated"]
    reasons = [reason for receipt in receipts for reason in receipt["reasons"]]
    if not kept:
        raise no_usable_row([file.name for file in job.source.files], read, commonest(reasons))
    if not any("train" in receipt["examples"] for receipt in receipts):
        raise DataprepError(
            "Every row fell to validation, as rows with one first user message go together. "
            "Lower --val-size, or add rows."
        )
    inputs = [
        InputSummary(
            name=opened.name,
            format=opened.format,
            columns=opened.columns.describe(),
            unit=opened.unit,
            shares_lines=opened.shares_lines,
            rows=input_rows[index],
            **job.checksums[index],
        )
        for index, opened in enumerate(job.source.inputs)
    ]
    return Manifest(
        version=__version__,
        identity=identity(job),
        reading=job.source.options,
        encoding=job.content,
        batching=job.spec.batching,
        date=date if any("strftime_now" in text for text in job.facts.templates.values()) else None,
        tokenizer=job.facts,
        highest_id=max(receipt["highest_id"] for receipt in receipts),
        inputs=inputs,
        engine=EngineSummary(
            name=receipts[0]["engine"],
            reference_rows=sum(receipt["reference_rows"] for receipt in receipts),
            redone_chunks=sum(receipt["redone"] for receipt in receipts),
        ),
        warnings=[*job.source.warnings, *receipts[0]["warnings"], *_warnings(job, receipts)],
        rows=RowCounts(read, **{**outcomes, "kept": kept}),
        chunks=[receipt["examples"] for receipt in receipts],
        files=checksums,
        commonest_reasons={
            outcome: found["reason"]
            for outcome in ("rejected", "dropped")
            if (found := commonest([r for r in reasons if r["outcome"] == outcome]))
        },
    )


def _warnings(job: Job, receipts: list[Receipt]) -> Iterator[str]:
    facts, options = job.facts, job.content
    if facts.is_default and facts.name == BYTES:
        yield (
            f"The default tokenizer ({DEFAULT_MODEL}) can't be downloaded, so these "
            "are byte counts. Name your model's folder with --model."
        )
    if redone := sum(receipt["redone"] for receipt in receipts):
        yield (
            f"The fast path differed from the reference in {counted(redone, 'chunk')}, which "
            "the reference then redid. To have it do all rows, add --engine reference."
        )
    train, held_out = (sum(r["examples"].get(split, 0) for r in receipts) for split in SPLITS)
    expected = options.val_size * (held_out + train)
    # Warn of a gap that chance can't explain: four standard deviations, plus a 25% margin.
    if expected and (not held_out or abs(held_out - expected) > 4 * expected**0.5 + expected / 4):
        yield (
            f"{counted(held_out, 'row')} fell to validation, where --val-size asks for about "
            f"{expected:,.0f}. Rows with the same first user message go to one side: if many "
            "share one, remove it; if the rows are few, raise --val-size."
        )
    longest = max(options.max_len or 0, options.max_target_len or 0)
    if (limit := facts.position_limit) and longest > limit and not facts.is_default:
        yield (
            f"The model has {limit:,} positions, fewer than the limit of {longest:,}. It "
            f"can't train on a longer row: build with --max-len {limit} to be sure of none."
        )


def no_usable_row(names: list[str], read: int, reason: ReasonCount | None) -> DataprepError:
    if reason is None:
        return DataprepError(f"{', '.join(names[:3])}: no rows. Check that the export finished.")
    return DataprepError(
        f"There is no usable row among {counted(read, 'row')}. {reason['first']}: "
        + with_remedy(reason["reason"])
    )
