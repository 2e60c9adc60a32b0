"""The chunk task. It is pure: any executor that runs it, once or twice, writes the same bytes."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from dataprep.core.codes import SPLITS, Note, Outcome
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.rows import Rows
from dataprep.core.wording import preview
from dataprep.curation.hashing import Hashes, Traits, in_validation, traits_of
from dataprep.sources.chunks import Chunk
from dataprep.store import ledger, shards
from dataprep.store.files import Checksum, write_json
from dataprep.store.manifest import ledger_name, shard_name
from dataprep.tokenization.causal import CausalEncoder
from dataprep.tokenization.encoder import EncodedRows, Encoder
from dataprep.tokenization.seq2seq import Seq2SeqEncoder
from dataprep.tokenization.spec import EncodingSpec

DUPLICATE = "an exact duplicate of an earlier row"
# A chunk keeps a preview of each row that was set aside or cut, and of this many of its longest.
LONGEST_PREVIEWS = 10
_cache = threading.local()


class Receipt(TypedDict):
    outcomes: dict[str, int]
    examples: dict[str, int]
    files: dict[str, Checksum]
    highest_id: int
    engine: str
    reference_rows: int
    redone: bool
    warnings: list[str]
    # The commonest reason for setting a row aside, with the place of one such row.
    trouble: str | None


@dataclass(frozen=True)
class Task:
    index: int
    chunk: Chunk
    spec: EncodingSpec
    folder: Path
    receipt_file: Path
    write_shards: bool
    duplicates: Ints


def encoder_for(spec: EncodingSpec) -> Encoder:
    """Loading takes up to seconds, so each thread keeps its last encoder."""
    if getattr(_cache, "encoder", None) is None or _cache.encoder.spec != spec:
        _cache.encoder = None
        _cache.encoder = (Seq2SeqEncoder if spec.options.task == "seq2seq" else CausalEncoder)(spec)
    encoder: Encoder = _cache.encoder
    return encoder


def forget_encoder() -> None:
    _cache.encoder = None


def hash_rows(chunk: Chunk) -> Hashes:
    """The first pass of --dedupe. A rejected row's hash is 0."""
    return traits_of(chunk.read()).row_hashes


def run(task: Task) -> Receipt:
    rows, encoder = task.chunk.read(), encoder_for(task.spec)
    encoded = encoder.encode(rows.drop(task.duplicates, DUPLICATE))
    held_out = in_validation(rows, task.spec.options.val_size)
    splits = zip(SPLITS, (~held_out, held_out), strict=True)
    examples: dict[str, Ints] = {
        s: own for s, mask in splits if len(own := np.flatnonzero(mask[encoded.owners]))
    }
    # Writing a shard may wait for the disk, so the ledger is made meanwhile.
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(_write_shards, task, encoded, examples if task.write_shards else {})
        name, columns = ledger_name(task.index), _ledger(rows, encoded, traits_of(rows), held_out)
        checksum = ledger.write_part(task.folder / name, columns)
        files = {**written.result(), name: checksum}
    counts = np.bincount(encoded.outcomes, minlength=len(Outcome)).tolist()
    receipt = Receipt(
        outcomes=dict(zip(ledger.OUTCOMES, counts, strict=True)),
        examples={split: len(own) for split, own in examples.items()},
        files=files,
        highest_id=max(int(s.values.max(initial=0)) for s in (encoded.input_ids, encoded.labels)),
        engine=encoder.engine_name,
        reference_rows=encoded.reference_rows,
        redone=encoded.redone,
        warnings=encoder.warnings,
        trouble=commonest_reason(rows, encoded.reasons),
    )
    write_json(task.receipt_file, receipt, durable=False)
    return receipt


def _write_shards(
    task: Task, encoded: EncodedRows, examples: dict[str, Ints]
) -> dict[str, Checksum]:
    names = {shard_name(split, task.index): own for split, own in examples.items()}
    return {
        name: shards.write_shard(
            task.folder / name, encoded.input_ids.take(own), encoded.labels.take(own)
        )
        for name, own in names.items()
    }


def commonest_reason(rows: Rows, reasons: dict[int, str]) -> str | None:
    for reason, _ in Counter(reasons.values()).most_common(1):
        return f"{rows.place(min(row for row in reasons if reasons[row] == reason))}: {reason}"
    return None


def _sparse(values: dict[int, str], count: int) -> pa.Array:
    column = np.full(count, None, object)
    column[list(values)] = np.array(list(values.values()), object)
    return pa.array(column, pa.string())


def _ledger(rows: Rows, encoded: EncodedRows, traits: Traits, held_out: Mask) -> dict[str, Any]:
    count = len(rows)
    notes = encoded.notes | traits.mojibake * np.int32(Note.MOJIBAKE)
    stored = np.bincount(encoded.owners, minlength=count)
    shown = (encoded.outcomes != Outcome.KEPT) | (notes != 0)
    for lengths in (encoded.lengths, encoded.lengths + encoded.answer_lengths):
        shown[np.argsort(-lengths, kind="stable")[:LONGEST_PREVIEWS]] = True
    previews = {row: _preview(rows, row) for row in np.flatnonzero(shown).tolist()}
    return {
        "file": pa.repeat(rows.file, count),
        "line": np.array(rows.lines, np.int64),
        "last_line": np.array(rows.last_lines, np.int64),
        "outcome": pa.array(ledger.OUTCOMES).take(encoded.outcomes),
        "reason": _sparse(encoded.reasons, count),
        "notes": notes,
        "length": encoded.lengths,
        "answer_length": encoded.answer_lengths,
        "answer_chars": traits.answer_chars,
        "answer_bytes": traits.answer_bytes,
        "unknown_tokens": encoded.unknown_tokens,
        "row_hash": traits.row_hashes,
        "prompt_hash": traits.prompt_hashes,
        "split": pa.array(SPLITS).take(pa.array(held_out.astype(np.int8), mask=stored == 0)),
        "stored_lengths": _lengths_by_row(encoded.input_ids, stored),
        "stored_label_lengths": _lengths_by_row(encoded.labels, stored),
        "preview": _sparse(previews, count),
    }


def _lengths_by_row(examples: Ragged, counts: Ints) -> pa.Array:
    return shards.as_arrow(Ragged.from_lengths(examples.lengths.astype(np.int32), counts))


def _preview(rows: Rows, row: int) -> str:
    if row in rows.rejected:
        return rows.rejected[row].preview
    return preview(rows.turns.texts[rows.turns.first_prompts[row]])
