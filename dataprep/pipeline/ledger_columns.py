"""A chunk's part of the ledger. docs/format.md describes each column."""

from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep.core.codes import CURATION_NOTES, SPLITS, Note, Outcome
from dataprep.core.ragged import Ints, Ragged
from dataprep.core.rows import Rows
from dataprep.core.wording import preview
from dataprep.curation.hashing import hash_rows
from dataprep.pipeline.row_stats import RowStats
from dataprep.store import ledger, shards
from dataprep.tokenization.encoder import EncodedRows

# Rows that were set aside, cut or given a note get a preview, as do this many of a chunk's longest.
_LONGEST_PREVIEWS = 10
# Curation may drop millions of rows, and only so many of a chunk get one.
_CURATED_PREVIEWS = 500


def ledger_columns(rows: Rows, encoded: EncodedRows, records_changes: bool) -> dict[str, Any]:
    count, stats = len(rows), RowStats.of(rows)
    row_hashes, prompt_hashes = hash_rows(rows)
    notes = encoded.notes | stats.has_mojibake * np.int32(Note.MOJIBAKE)
    stored = np.bincount(encoded.input_rows, minlength=count)
    shown = (encoded.outcomes != Outcome.KEPT) | (notes & ~int(CURATION_NOTES) != 0)
    shown[sorted(rows.dropped)[_CURATED_PREVIEWS:]] = False
    for lengths in (encoded.lengths, encoded.lengths + encoded.answer_lengths):
        shown[_longest(lengths)] = True
    previews = {row: _preview(rows, row) for row in np.flatnonzero(shown).tolist()}
    split_codes = pa.array(rows.in_validation.astype(np.int8), mask=stored == 0)
    changes = {row: "\n".join(starmap(_change, done)) for row, done in rows.changes.items()}
    return {
        **({"changes": _sparse(changes, count)} if records_changes else {}),
        "file": pa.array([name for name, _ in rows.files]).take(rows.file_of_row),
        "line": np.array(rows.lines, np.int64),
        "last_line": np.array(rows.last_lines, np.int64),
        "outcome": pa.array(ledger.OUTCOMES).take(encoded.outcomes),
        "reason": _sparse(encoded.reasons, count),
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
        "preview": _sparse(previews, count),
    }


def _longest(lengths: Ints) -> Ints:
    """Among equals, the earliest."""
    least = np.sort(lengths)[-_LONGEST_PREVIEWS:][:1]
    rows = np.flatnonzero(lengths >= least)
    return rows[np.argsort(-lengths[rows], kind="stable")[:_LONGEST_PREVIEWS]]


def _change(did: str, gone: str) -> str:
    return f"{did}: {preview(gone)}" if gone else did


def _sparse(values: dict[int, str], count: int) -> pa.Array:
    """A column that is null but for these rows."""
    places = np.full(count, len(values), np.int32)
    places[list(values)] = np.arange(len(values))
    return pa.array([*values.values(), None], pa.string()).take(places)


def _lengths_by_row(examples: Ragged, counts: Ints) -> pa.Array:
    return shards.as_arrow(Ragged.from_lengths(examples.lengths.astype(np.int32), counts))


def _preview(rows: Rows, row: int) -> str:
    if row in rows.rejected:
        return rows.rejected[row].preview
    if not len(rows.turns.roles.row(row)):
        return ""
    return preview(rows.turns.texts[rows.turns.first_prompts[row]])
