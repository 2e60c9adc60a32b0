"""What the ledger records of a row's text, whatever the tokenizer."""

import json
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataprep.records import TEXT_ROLE, Ints, Mask, Ragged, Rows

Hashes = NDArray[np.uint64]
_SYSTEM, _USER, _ASSISTANT, _TOOL = range(4)
_ROLE_CODES = {"system": _SYSTEM, "user": _USER, "assistant": _ASSISTANT, "tool": _TOOL}
_ROLE_CODES[TEXT_ROLE] = _ASSISTANT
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
    if not share:
        return np.zeros(len(rows), bool)
    openings = (
        texts[roles.index("user") if "user" in roles else 0] if texts else ""
        for roles, texts in zip(rows.roles, rows.texts, strict=True)
    )
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, openings)), np.uint64, len(rows))
    return hashes < np.uint64(share * 2**64)


def _mixed(values: Hashes) -> Hashes:
    """The finalizer of SplitMix64, so that a sum of hashes depends on their order."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def traits_of(rows: Rows) -> Traits:
    texts = list(chain.from_iterable(rows.texts))
    encoded = list(map(str.encode, texts))
    counts = np.fromiter(map(len, rows.roles), np.int64, len(rows))
    roles = np.fromiter(map(_ROLE_CODES.__getitem__, chain.from_iterable(rows.roles)), np.int64)
    offsets = Ragged.from_lengths(roles, counts).offsets
    owners = np.repeat(np.arange(len(rows)), counts)
    places = np.arange(len(roles)) - offsets[owners]

    def by_row(values: NDArray[np.generic], kind: type = np.int64) -> NDArray:
        sums: NDArray = np.zeros(len(values) + 1, kind)
        np.cumsum(values, out=sums[1:], dtype=kind)
        return np.diff(sums[offsets])

    hashes = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))
    placed = _mixed(hashes + (places * 4 + roles).astype(np.uint64))
    is_answer = roles == _ASSISTANT
    last_answer = np.zeros(len(rows), np.int64)
    np.maximum.at(last_answer, owners[is_answer], places[is_answer])
    chars, sizes = (np.fromiter(map(len, own), np.int64, len(texts)) for own in (texts, encoded))
    beyond_ascii = chars != sizes
    suspects = pa.array(list(compress(encoded, beyond_ascii.tolist())), pa.large_binary())
    garbled = np.zeros(len(texts), bool)
    found = pc.match_substring_regex(suspects.view(pa.large_string()), _MOJIBAKE)
    garbled[beyond_ascii] = found.to_numpy(zero_copy_only=False)
    traits = Traits(
        row_hashes=by_row(placed, np.uint64),
        prompt_hashes=by_row(placed * (places < last_answer[owners]), np.uint64),
        answer_chars=by_row(chars * is_answer),
        answer_bytes=by_row(sizes * is_answer),
        mojibake=by_row(garbled) > 0,
    )
    for row, (messages, tools) in rows.rich.items():
        for own, part in (
            (traits.row_hashes, messages),
            (traits.prompt_hashes, messages[: last_answer[row]]),
        ):
            own[row] = xxh3_64_intdigest(json.dumps([part, tools], sort_keys=True).encode())
    return traits
