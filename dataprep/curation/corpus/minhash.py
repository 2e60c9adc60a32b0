"""MinHash signatures by one-permutation hashing: each shingle is hashed once, into one of `BINS`
bins, and each bin keeps its least hash. Texts agree in a bin as often as they share shingles."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep.core.arrays import Strings
from dataprep.core.conversation import written_beside_the_text
from dataprep.core.ragged import Ints, Ragged
from dataprep.core.rows import ASSISTANT, SYSTEM, TEXT, Rows
from dataprep.curation.hashing import SHINGLE_BYTES, folded, hash_texts, mixed, shingles

BINS = 128
_ANSWER_BINS, _SYSTEM_BINS = 32, 16
# A 64-bit word holds 16 bins. A row has bins for its whole text, answers and system message.
WORDS = (BINS + _ANSWER_BINS + _SYSTEM_BINS) // 16
_PARTS = slice(BINS // 16), slice(BINS // 16, -1), slice(-1, None)
_LOWEST_BITS = np.uint64(0x1111_1111_1111_1111)
_BIN_BITS = 7
_GAP = SHINGLE_BYTES - 1
# A shorter row has too few shingles for an estimate, so it is alike only to its equals.
_LEAST_BYTES = 64
_EMPTY = np.iinfo(np.uint32).max
# So much is hashed at once, which keeps the arrays in the processor's cache.
_BLOCK_BYTES = 2**16
_MOST_BANDS = 32
# The chance, at least, that two rows at the threshold have a band in common.
_LEAST_RECALL = 0.99
_ODD_NUMBERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


class Signatures(NamedTuple):
    """Each field has a row for each row of a chunk."""

    # Rows that are equal in some band are compared.
    bands: NDArray[np.uint32]
    # Four bits of each bin: for the whole row, for its answers, and for its system message. The
    # last are all 0 where it has none.
    bits: NDArray[np.uint8]

    def take(self, rows: Ints) -> "Signatures":
        return Signatures(self.bands[rows], self.bits[rows])


def sign(rows: Rows, threshold: float) -> Signatures:
    # With zeros after each text, no shingle reaches into the next.
    sides = _sides(rows).surrounded("", "\0" * _GAP)
    prompts, answers = _least_hashes(sides).reshape(len(rows), 2, BINS).transpose(1, 0, 2)
    whole, joined = np.minimum(prompts, answers), Ragged(sides.data, sides.offsets[::2])
    short = np.flatnonzero(joined.lengths < _LEAST_BYTES + 2 * _GAP)
    hashes = hash_texts(Strings.from_bytes(joined).take(short))
    whole[short] = mixed(np.add.outer(hashes, np.arange(BINS, dtype=np.uint64)))
    whole = _filled(whole)
    of_answers = _filled(answers.reshape(len(rows), -1, _ANSWER_BINS).min(axis=1))
    width = next(w for w in range(16, 0, -1) if _recall(threshold, w) >= _LEAST_RECALL or w == 3)
    count = min(BINS // width, _MOST_BANDS)
    # A band takes bins that lie far apart, since `_filled` makes neighbours alike.
    weights = mixed(np.arange(1, width + 1, dtype=np.uint64)).astype(np.uint32) | 1
    in_bands = whole[:, : count * width].reshape(len(rows), width, count)
    bands = (in_bands * weights[:, None]).sum(axis=1, dtype=np.uint32)
    every = np.concatenate([whole, of_answers, _of_systems(rows)], axis=1)
    # A last band of all bins finds a true copy even among many rows that share the other bands.
    bands = np.column_stack([bands, every.sum(axis=1, dtype=np.uint32)])
    nibbles = every.astype(np.uint8) & 15
    return Signatures(bands, np.asarray(nibbles[:, ::2] << 4 | nibbles[:, 1::2], np.uint8))


def _of_systems(rows: Rows) -> NDArray[np.uint32]:
    """Each distinct system message is hashed once."""
    turns, found = rows.turns, np.zeros((len(rows), _SYSTEM_BINS), np.uint32)
    if len(messages := np.flatnonzero(turns.roles.values == SYSTEM)):
        coded = turns.texts.take(messages).array.dictionary_encode()
        least = _least_hashes(folded(Strings(coded.dictionary)).surrounded("", "\0" * _GAP))
        of_distinct = _filled(least.reshape(len(least), -1, _SYSTEM_BINS).min(axis=1))
        found[turns.row_of_message[messages]] = of_distinct[coded.indices.to_numpy()]
    return found


def _recall(similarity: float, width: int) -> float:
    return 1 - (1 - similarity**width) ** min(BINS // width, _MOST_BANDS)


def are_alike(
    first: NDArray[np.uint64], second: NDArray[np.uint64], threshold: float
) -> np.ndarray:
    """For pairs of `Signatures.bits`, as words. A long prompt that many rows share, such as a
    document, makes them alike as wholes. So their answers must be half as alike too, and so must
    their system messages where both have one, since that may hold what the row is about."""
    unequal = first ^ second
    unequal |= unequal >> np.uint64(1)
    unequal |= unequal >> np.uint64(2)
    by_word = np.bitwise_count(unequal & _LOWEST_BITS)
    # One time in 16, bins that differ have the same four bits.
    whole, answers, systems = (1 - by_word[:, part].mean(axis=1) / 15 for part in _PARTS)
    both_have_one = (first[:, -1] != 0) & (second[:, -1] != 0)
    parts = np.minimum(answers, np.where(both_have_one, systems, 1))
    return np.asarray((whole >= threshold) & (parts >= threshold / 2))


def _sides(rows: Rows) -> Strings:
    """Two folded texts for each row: what it asks, without the system message, and its answers."""
    turns, roles = rows.turns, rows.turns.roles.values
    sides = 2 * turns.row_of_message + np.isin(roles, (ASSISTANT, TEXT))
    sides[roles == SYSTEM] = -1
    messages, fields = rows.other_fields
    texts = Strings.chained([turns.texts, Strings.of(list(map(written_beside_the_text, fields)))])
    sides = np.concatenate([sides, 2 * turns.row_of_message[messages] + 1])
    order = np.argsort(sides, kind="stable")[np.count_nonzero(sides < 0) :]
    counts = np.bincount(sides[order], minlength=2 * len(rows))
    return folded(texts).joined(Ragged.from_lengths(order, counts))


def _least_hashes(texts: Strings) -> NDArray[np.uint32]:
    every, offsets = shingles(texts.data), texts.offsets
    least = np.full((len(texts), BINS), _EMPTY, np.uint32)
    edges = np.unique(np.searchsorted(offsets, np.arange(0, offsets[-1], _BLOCK_BYTES)))
    for first, last in pairwise([*edges.tolist(), len(texts)]):
        bounds = offsets[first : last + 1]
        hashes = every[bounds[0] : bounds[-1]] * _ODD_NUMBERS[0]
        hashes ^= hashes >> np.uint64(32)
        hashes *= _ODD_NUMBERS[1]
        values = (hashes >> np.uint64(32 - _BIN_BITS)).astype(np.uint32)
        values[(bounds[1:] - bounds[0])[:, None] - np.arange(1, _GAP + 1)] = _EMPTY
        bins: Ints = (hashes >> np.uint64(64 - _BIN_BITS)).view(np.int64)
        bins += np.repeat(np.arange(last - first) * BINS, np.diff(bounds))
        np.minimum.at(least[first:last].reshape(-1), bins, values)
    return least


def _filled(least: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """A short text leaves bins empty. Each takes the value of the next that isn't, changed by how
    far away that is, so that empty bins agree no more often than the others."""
    rows, width = np.flatnonzero((least == _EMPTY).any(axis=1)), least.shape[1]
    sparse, places = least[rows], np.arange(width, dtype=np.int16)
    own = np.where(sparse == _EMPTY, np.int16(2 * width), places)
    following = np.minimum.accumulate(own[:, ::-1], axis=1)[:, ::-1]
    following = np.minimum(following, following[:, :1] + np.int16(width))  # round the end
    distances = (following - places).astype(np.uint32)
    least[rows] = np.take_along_axis(sparse, following % width, 1) + distances * 0x9E3779B1
    return least
