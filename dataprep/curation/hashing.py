"""What the ledger records of a row's text, whatever the tokenizer."""

import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ints, Mask
from dataprep.core.rows import ASSISTANT, TEXT, Rows

Hashes = NDArray[np.uint64]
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


@dataclass(frozen=True)
class Traits:
    row_hashes: Hashes
    # Of all that comes before the last answer.
    prompt_hashes: Hashes
    answer_chars: Ints
    answer_bytes: Ints
    mojibake: Mask


def in_validation(rows: Rows, share: float) -> Mask:
    """By the hash of the first user message alone: rows that begin alike land on one side, and
    stay there when rows are added."""
    held_out = np.zeros(len(rows), bool)
    if share:
        turns, is_read = rows.turns, rows.turns.roles.lengths > 0
        openings = turns.texts.take(turns.first_prompts[is_read])
        held_out[is_read] = _hashes(openings) < np.uint64(share * 2**64)
    return held_out


def _hashes(texts: Strings) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, texts.encoded()), np.uint64, len(texts))


def _is_garbled(texts: Strings) -> Mask:
    """The pattern is slow, so it gets only the texts with a byte that a match needs: the first of
    À to ÿ or of U+FFFD, or an Р or С with one character between it and the next."""
    data = texts.data
    needed = (data == 0xC3) | (data == 0xEF)
    capital = (data[:-1] == 0xD0) & ((data[1:] == 0xA0) | (data[1:] == 0xA1))
    needed[:-6] |= capital[:-5] & (capital[4:-1] | capital[5:])
    garbled = texts.holds_byte(needed)
    garbled[garbled] = texts.take(np.flatnonzero(garbled)).matches(_MOJIBAKE)
    return garbled


def _mixed(values: Hashes) -> Hashes:
    """The finalizer of SplitMix64, so that a sum of hashes depends on their order."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def traits_of(rows: Rows) -> Traits:
    turns, texts, by_row = rows.turns, rows.turns.texts, rows.turns.sum_by_row
    roles = np.where(turns.roles.values == TEXT, ASSISTANT, turns.roles.values)
    owners = np.repeat(np.arange(len(rows)), turns.roles.lengths)
    places = np.arange(len(roles)) - turns.roles.offsets[owners]
    placed = _mixed(_hashes(texts) + (places * 4 + roles).astype(np.uint64))
    is_answer = roles == ASSISTANT
    last_answer = np.zeros(len(rows), np.int64)
    np.maximum.at(last_answer, owners[is_answer], places[is_answer])
    traits = Traits(
        row_hashes=by_row(placed, np.uint64),
        prompt_hashes=by_row(placed * (places < last_answer[owners]), np.uint64),
        answer_chars=by_row(texts.char_counts * is_answer),
        answer_bytes=by_row(texts.byte_counts * is_answer),
        mojibake=by_row(_is_garbled(texts)) > 0,
    )
    for row in rows.extras:
        messages, tools = rows.conversation(row)
        for own, part in (
            (traits.row_hashes, messages),
            (traits.prompt_hashes, messages[: last_answer[row]]),
        ):
            own[row] = xxh3_64_intdigest(json.dumps([part, tools], sort_keys=True).encode())
    return traits
