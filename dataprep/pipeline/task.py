"""The chunk task. Any executor that runs it, once or twice, writes the same bytes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from dataprep.core.codes import SPLITS, Outcome
from dataprep.core.ragged import Ints
from dataprep.curation.step import Step
from dataprep.pipeline.ledger_columns import ledger_columns
from dataprep.pipeline.probe import Probe, probe
from dataprep.pipeline.reasons import ReasonCount, count_reasons
from dataprep.pipeline.tally import TOKENIZING, Tally, apply_steps
from dataprep.sources.chunks import Chunk
from dataprep.store import ledger, shards
from dataprep.store.files import Checksum, write_json
from dataprep.store.manifest import ledger_name, shard_name
from dataprep.support.processes import release_freed_memory
from dataprep.tokenization.causal import CausalEncoder
from dataprep.tokenization.encoder import EncodedRows, Encoder
from dataprep.tokenization.seq2seq import Seq2SeqEncoder
from dataprep.tokenization.spec import TokenizationSpec

_cache = threading.local()
# Gaps in a worker's heap add up to 70 MB over some hundred chunks, unless they are given back.
_CHUNKS_BETWEEN_TRIMS = 16
_chunks_run = count(1)


class Receipt(TypedDict):
    """What a task did. It is also saved as JSON, so that a rerun can skip the chunk."""

    input_index: int
    # The rows of that input, and of each that follows it in the chunk.
    input_rows: list[int]
    outcomes: dict[str, int]
    examples: dict[str, int]
    files: dict[str, Checksum]
    highest_id: int
    engine: str
    slow_rows: dict[str, int]
    redone: bool
    warnings: list[str]
    reasons: list[ReasonCount]
    tally: Tally
    # In the training split, with every copy.
    trained_tokens: int
    # In both splits: all stored tokens, those that are <unk>, and those that truncation took.
    tokens: int
    unknown_tokens: int
    lost_tokens: int


class Result(NamedTuple):
    receipt: Receipt
    probe: Probe | None


@dataclass(frozen=True)
class Task:
    """All that a worker needs to turn one chunk into shards, a ledger part and a receipt."""

    index: int
    input_index: int
    chunk: Chunk
    steps: tuple[Step, ...]
    spec: TokenizationSpec
    folder: Path
    receipt_file: Path
    write_shards: bool
    # Whether the ledger has the column `changes`, which all its parts must agree on.
    records_changes: bool
    is_probed: bool


def encoder_for(spec: TokenizationSpec) -> Encoder:
    """Loading takes up to seconds, so each thread keeps its last encoder."""
    if getattr(_cache, "encoder", None) is None or _cache.encoder.spec != spec:
        _cache.encoder = None
        _cache.encoder = (Seq2SeqEncoder if spec.options.task == "seq2seq" else CausalEncoder)(spec)
    encoder: Encoder = _cache.encoder
    return encoder


def forget_encoder() -> None:
    _cache.encoder = None


def run(task: Task) -> Result:
    if next(_chunks_run) % _CHUNKS_BETWEEN_TRIMS == 0:
        release_freed_memory()
    (rows, tally), encoder = apply_steps(task.chunk, task.steps), encoder_for(task.spec)
    encoded = encoder.encode(rows)
    if too_long_or_unusable := len(encoded.reasons) - len(rows.rejected) - len(rows.dropped):
        tally[TOKENIZING] = too_long_or_unusable, 0
    if rows.copies is not None:
        encoded = encoded.repeated(rows.copies)
    held_out = rows.in_validation[encoded.input_rows]
    splits = zip(SPLITS, (~held_out, held_out), strict=True)
    examples: dict[str, Ints] = {name: np.flatnonzero(own) for name, own in splits if own.any()}
    # Writing a shard may wait for the disk, so the ledger is made meanwhile.
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(_write_shards, task, encoded, examples if task.write_shards else {})
        name = ledger_name(task.index)
        columns = ledger_columns(rows, encoded, task.records_changes)
        checksum = ledger.write_part(task.folder / name, columns)
        files = {**written.result(), name: checksum}
    counts = np.bincount(encoded.outcomes, minlength=len(Outcome)).tolist()
    # A causal row's labels are among its ids.
    is_seq2seq = task.spec.options.task == "seq2seq"
    sides = [encoded.input_ids, encoded.labels] if is_seq2seq else [encoded.input_ids]
    receipt = Receipt(
        input_index=task.input_index,
        input_rows=[size for _, size in rows.files],
        outcomes=dict(zip(ledger.OUTCOMES, counts, strict=True)),
        examples={split: len(chosen) for split, chosen in examples.items()},
        files=files,
        highest_id=max(int(side.values.max(initial=0)) for side in sides),
        engine=encoder.engine_name,
        slow_rows=encoded.slow_rows,
        redone=encoded.redone,
        warnings=encoder.warnings,
        reasons=count_reasons(rows, encoded.reasons),
        tally=tally,
        trained_tokens=encoded.trained_in(~rows.in_validation),
        tokens=sum(len(side.values) for side in sides),
        unknown_tokens=int(encoded.unknown_tokens.sum()),
        lost_tokens=encoded.lost_tokens,
    )
    write_json(task.receipt_file, receipt, durable=False)
    if not task.is_probed:
        return Result(receipt, None)
    return Result(receipt, probe(rows, columns["row_hash"], task.chunk.options, task.spec.options))


def _write_shards(
    task: Task, encoded: EncodedRows, examples: dict[str, Ints]
) -> dict[str, Checksum]:
    written = {}
    for split, chosen in examples.items():
        input_ids, labels = encoded.input_ids.take(chosen), encoded.labels.take(chosen)
        name = shard_name(split, task.index)
        written[name] = shards.write_shard(task.folder / name, input_ids, labels)
    return written
