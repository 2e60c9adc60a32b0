"""Drop the rows whose prompt holds a prompt of a test set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dataprep.core import reasons
from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ints, Ragged
from dataprep.core.rows import SYSTEM, TEXT, USER, Rows
from dataprep.curation.folding import SHINGLE_BYTES, folded, shingles
from dataprep.curation.hashing import Hashes

# "Thank you very much" has 16 letters, and "How do I reset my password" 21.
LEAST_LETTERS = 20
# A Korean or Chinese character, which takes three bytes, says as much as this many letters.
_LETTERS_IN_WIDE_CHARACTER = 2.5
_SPELLED_ALIKE = {"’": "'", "‘": "'", "“": '"', "”": '"', "ß": "ss"}
_ANCHOR_BYTES = 2 * SHINGLE_BYTES
_ANCHORS_TRIED = 16
_FILTER_BITS = 22
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


def _anchors(data: np.ndarray) -> Hashes:
    """A hash of the `_ANCHOR_BYTES` that start at each byte."""
    every = shingles(data)
    hashes = every * _ODD_NUMBER
    hashes[:-SHINGLE_BYTES] += every[SHINGLE_BYTES:]
    hashes *= _ODD_NUMBER
    return hashes


def _alike(texts: Strings) -> Strings:
    texts = folded(texts)
    for old, new in _SPELLED_ALIKE.items():
        texts = texts.replace(old, new)
    return texts


def _bare(prompts: Strings) -> Strings:
    """Folded, and without the full stop or question mark that a suffix may replace."""
    return _alike(prompts).without(r"[.?!:。？！]+$")


def is_long_enough(prompts: Strings) -> np.ndarray:
    texts = _bare(prompts)
    wide = Ragged((texts.data >= 0xE0).view(np.int8), texts.offsets).occurrences(1)
    letters = texts.char_counts + wide * (_LETTERS_IN_WIDE_CHARACTER - 1)
    return np.asarray(letters >= LEAST_LETTERS)


@dataclass(frozen=True)
class Exclude:
    """Each test prompt is looked for by its rarest piece, its anchor, and then compared whole.
    The fields are in the order of the anchors."""

    anchors: Hashes
    # Where in its prompt each anchor starts.
    starts: Ints
    prompts: list[bytes]
    places: list[str]
    name: str = "--exclude"

    @classmethod
    def of(cls, prompts: Strings, places: Sequence[str]) -> "Exclude":
        """The prompts must be long enough."""
        texts = _bare(prompts)
        steps = np.linspace(0, 1, _ANCHORS_TRIED)
        starts = ((texts.byte_counts - _ANCHOR_BYTES)[:, None] * steps).astype(np.int64)
        tried = _anchors(texts.data)[texts.offsets[:-1, None] + starts]
        _, which, counts = np.unique(tried, return_inverse=True, return_counts=True)
        rarest = np.arange(len(texts)), counts[which].reshape(tried.shape).argmin(axis=1)
        order = np.argsort(tried[rarest], kind="stable")
        in_order = texts.take(order).encoded(), [places[index] for index in order.tolist()]
        return cls(tried[rarest][order], starts[rarest][order], *in_order)

    def __call__(self, rows: Rows) -> Rows:
        turns = rows.turns
        is_asked = np.isin(turns.roles.values, (SYSTEM, USER, TEXT))
        messages = np.flatnonzero(is_asked & rows.needs_a_look[turns.row_of_message])
        texts = _alike(turns.texts.take(messages))
        hashes, shift = _anchors(texts.data), np.uint64(64 - _FILTER_BITS)
        may_be_anchor = np.zeros(2**_FILTER_BITS, bool)
        may_be_anchor[self.anchors >> shift] = True
        hits = np.flatnonzero(may_be_anchor[(hashes >> shift).view(np.int64)])
        firsts, ends = (np.searchsorted(self.anchors, hashes[hits], s) for s in ("left", "right"))
        hits, firsts, ends = (column[firsts < ends] for column in (hits, firsts, ends))
        holders = np.searchsorted(texts.offsets, hits, "right") - 1
        data, found = texts.data.tobytes(), {}
        columns = hits, firsts, ends, holders, turns.row_of_message[messages[holders]]
        for hit, first, end, holder, row in zip(*(c.tolist() for c in columns), strict=True):
            bounds = texts.offsets[holder : holder + 2].tolist()
            for index in () if row in found else range(first, end):
                if _stands_at(self.prompts[index], data, hit - self.starts[index], *bounds):
                    found[row] = reasons.naming(reasons.EXCLUDED, self.places[index])
                    break
        return rows.drop(np.array(list(found), np.int64), list(found.values()))


def _stands_at(prompt: bytes, data: bytes, start: int, low: int, high: int) -> bool:
    """Whether it does within the text from `low` to `high`. "12 + 34" doesn't hold "12 + 3"."""
    end = start + len(prompt)
    goes_on = end < high and data[end - 1 : end + 1].isdigit()
    return low <= start and data.startswith(prompt, start, high) and not goes_on
