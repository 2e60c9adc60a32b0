"""A chunk's part of the ledger. docs/format.md describes each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep.core.arrays import Strings, sparse
from dataprep.core.codes import CURATION_NOTES, SPLITS, Note, Outcome
from dataprep.core.conversation import is_context, written_beside_the_text
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.rows import ASSISTANT, TEXT, Rows
from dataprep.curation.hashing import Hashes
from dataprep.store import ledger, shards
from dataprep.support.wording import preview
from dataprep.tokenization.encoder import EncodedRows

# How UTF-8's continuation bytes look when read as cp1252, and as cp1251.
_WESTERN_TAIL = r"[\x{80}-\x{BF}ŒœŠšŸŽžƒˆ˜–—‘’‚“”„†‡•…‰‹›€™]"
_CYRILLIC_TAIL = "[Ђ-ЏЁё-џҐґ‚„…†‡€‰‹›‘’“”•™°±µ¶·№»]"
_MOJIBAKE = "|".join(
    (
        rf"Ã[\x{{A1}}-\x{{BF}}]|â€{_WESTERN_TAIL}|\x{{FFFD}}",
        rf"(?:[ÐÑ]{_WESTERN_TAIL}){{2}}|(?:[à-í]{_WESTERN_TAIL}{{2}}){{2}}",
        rf"(?:[РС]{_CYRILLIC_TAIL}){{3}}",
        "[À-ÖØ-öø-ÿ]{6}",  # cp1251 read as cp1252
    )
)

# Rows that were rejected, cut or given a note get a preview, as do this many of a chunk's longest.
_LONGEST_PREVIEWS = 10


@dataclass(frozen=True)
class RowStats:
    """Each field has an entry for every row of a chunk."""

    answer_chars: Ints
    answer_bytes: Ints
    has_mojibake: Mask

    @classmethod
    def of(cls, rows: Rows) -> "RowStats":
        turns = rows.turns
        is_answer = np.isin(turns.roles.values, (ASSISTANT, TEXT))
        chars, sizes = turns.texts.char_counts * is_answer, turns.texts.byte_counts * is_answer
        # Trained tokens include reasoning and tool calls, so the counts include both too.
        messages, fields = rows.other_fields
        written = Strings.of(list(map(written_beside_the_text, fields)))
        chars[messages] += written.char_counts
        sizes[messages] += written.byte_counts
        context = [index for index, one in zip(messages, fields, strict=True) if is_context(one)]
        chars[context] = sizes[context] = 0
        chars, sizes = turns.sum_by_row(chars), turns.sum_by_row(sizes)
        return cls(chars, sizes, has_mojibake=turns.sum_by_row(_is_garbled(turns.texts)) > 0)


def _is_garbled(texts: Strings) -> Mask:
    """Which texts hold mojibake. The pattern is slow, so it runs only on those that could match:
    they have the first byte of À to ÿ or of U+FFFD, or two of Р and С one character apart."""
    data = texts.data
    needed = (data == 0xC3) | (data == 0xEF)
    capital = (data[:-1] == 0xD0) & ((data[1:] == 0xA0) | (data[1:] == 0xA1))
    needed[:-6] |= capital[:-5] & (capital[4:-1] | capital[5:])
    garbled = texts.holds_byte(needed)
    garbled[garbled] = texts.take(np.flatnonzero(garbled)).matches(_MOJIBAKE)
    return garbled


def ledger_columns(
    rows: Rows, hashes: tuple[Hashes, Hashes], encoded: EncodedRows
) -> dict[str, Any]:
    count, stats = len(rows), RowStats.of(rows)
    # Not even a hash is stored of a row that a step has dropped.
    row_hashes, prompt_hashes = (column * rows.is_live for column in hashes)
    notes = encoded.notes | stats.has_mojibake * np.int32(Note.MOJIBAKE)
    stored = np.bincount(encoded.input_rows, minlength=count)
    shown = (encoded.outcomes != Outcome.KEPT) | (notes & ~int(CURATION_NOTES) != 0)
    for lengths in (encoded.lengths, encoded.lengths + encoded.answer_lengths):
        shown[_longest(lengths)] = True
    shown[list(rows.dropped)] = False
    previews = {row: row_preview(rows, row) for row in np.flatnonzero(shown).tolist()}
    split_codes = pa.array(rows.in_validation.astype(np.int8), mask=stored == 0)
    changes = {row: "\n".join(did for did, _ in done) for row, done in rows.changes.items()}
    reasons = encoded.reasons.items()
    return {
        "file": pa.array([name for name, _ in rows.files]).take(rows.file_of_row),
        "line": np.array(rows.lines, np.int64),
        "last_line": np.array(rows.last_lines, np.int64),
        "outcome": pa.array(ledger.OUTCOMES).take(encoded.outcomes),
        "reason": sparse({row: str(reason) for row, reason in reasons}, count),
        "reason_code": sparse({row: reason.code for row, reason in reasons}, count),
        "remedy": sparse({row: reason.advice for row, reason in reasons}, count),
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
        "changes": sparse(changes, count),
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
