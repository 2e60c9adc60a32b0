"""A chunk's part of the ledger. docs/format.md describes each column."""

from typing import Any

import numpy as np
import pyarrow as pa

from dataprep.core.arrays import sparse
from dataprep.core.codes import CURATION_NOTES, SPLITS, Note, Outcome
from dataprep.core.ragged import Ints, Ragged
from dataprep.core.rows import Rows
from dataprep.core.wording import preview
from dataprep.curation.hashing import hash_rows
from dataprep.pipeline.row_stats import RowStats
from dataprep.store import ledger, shards
from dataprep.tokenization.encoder import EncodedRows

# Rows that were rejected, cut or given a note get a preview, as do this many of a chunk's longest.
_LONGEST_PREVIEWS = 10


def ledger_columns(rows: Rows, encoded: EncodedRows, records_changes: bool) -> dict[str, Any]:
    rows = rows.without_dropped_messages()  # not even a hash of a filtered row is stored
    count, stats = len(rows), RowStats.of(rows)
    row_hashes, prompt_hashes = hash_rows(rows)
    notes = encoded.notes | stats.has_mojibake * np.int32(Note.MOJIBAKE)
    stored = np.bincount(encoded.input_rows, minlength=count)
    shown = (encoded.outcomes != Outcome.KEPT) | (notes & ~int(CURATION_NOTES) != 0)
    for lengths in (encoded.lengths, encoded.lengths + encoded.answer_lengths):
        shown[_longest(lengths)] = True
    shown[list(rows.dropped)] = False
    previews = {row: row_preview(rows, row) for row in np.flatnonzero(shown).tolist()}
    split_codes = pa.array(rows.in_validation.astype(np.int8), mask=stored == 0)
    changes = {row: "\n".join(did for did, _ in done) for row, done in rows.changes.items()}
    return {
        **({"changes": sparse(changes, count)} if records_changes else {}),
        "file": pa.array([name for name, _ in rows.files]).take(rows.file_of_row),
        "line": np.array(rows.lines, np.int64),
        "last_line": np.array(rows.last_lines, np.int64),
        "outcome": pa.array(ledger.OUTCOMES).take(encoded.outcomes),
        "reason": sparse(encoded.reasons, count),
        "notes": notes,
        "length": encoded.lengths,
        "answer_length": encoded.answer_lengths,
        "answer_chars": stats.answer_chars,
        "answer_bytes": stats.answer_bytes,
        "unknown_tokens": encoded.unknown_tokens,
        "row_hash": row_hashes,
        "prompt_hash": prompt_hashes,
        "split": pa.array(SPLITS).take(split_codes),
        "stored_lengths": _lengths_by_row(encoded.input_ids, stored),
        "stored_label_lengths": _lengths_by_row(encoded.labels, stored),
        "preview": sparse(previews, count),
    }


def _longest(lengths: Ints) -> Ints:
    """Among equals, the earliest."""
    least = np.sort(lengths)[-_LONGEST_PREVIEWS:][:1]
    rows = np.flatnonzero(lengths >= least)
    return rows[np.argsort(-lengths[rows], kind="stable")[:_LONGEST_PREVIEWS]]


def _lengths_by_row(examples: Ragged, counts: Ints) -> pa.Array:
    return shards.as_arrow(Ragged.from_lengths(examples.lengths.astype(np.int32), counts))


def row_preview(rows: Rows, row: int) -> str:
    if row in rows.rejected:
        return rows.rejected[row].preview
    if not len(rows.turns.roles.row(row)):
        return ""
    return preview(rows.turns.texts[rows.turns.first_prompts[row]])
