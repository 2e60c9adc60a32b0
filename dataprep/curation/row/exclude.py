"""--exclude: drop the rows whose prompt holds a prompt of a test set.

A prompt such as "What is 2+2?" would be found inside many rows by chance. So a short prompt drops
only the rows that ask that prompt and nothing else.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ints, Ragged
from dataprep.core.reasons import Reason
from dataprep.core.rows import SYSTEM, TEXT, USER, Rows
from dataprep.curation.hashing import SHINGLE_BYTES, Hashes, folded, hash_folded, shingles
from dataprep.curation.step import RowContext, RowStep

# "Thank you very much" has 16 letters, and "How do I reset my password" 21.
LEAST_LETTERS = 20
# A Korean or Chinese character, which takes three bytes, says as much as this many letters.
_LETTERS_IN_WIDE_CHARACTER = 2.5
_SPELLED_ALIKE = {"’": "'", "‘": "'", "“": '"', "”": '"', "ß": "ss"}
_ANCHOR_BYTES = 2 * SHINGLE_BYTES
_FILTER_BITS = 22
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)

# With any spacing, a prompt of under 20 letters is far shorter than this.
_MOST_BYTES = 256
_EXCLUDED = Reason.of_step("--exclude", "excluded", "its prompt holds one of --exclude")
_FINAL_MARKS = ".?!:。？！ "


def make_step(context: RowContext) -> RowStep | None:
    if context.is_validation:
        return None
    # The rows are cleaned and redacted by now, so the test prompts are sought in that form too.
    places = dict(context.test_prompts)
    for step in context.earlier_steps:
        if rewrite := getattr(step, "rewrite", None):
            for text, place in list(places.items()):
                places.setdefault(rewrite(text), place)
    texts, names = Strings.of(list(places)), list(places.values())
    is_long = is_long_enough(texts)
    finders: list[_LongPrompts | _ShortPrompts] = []
    if len(long := np.flatnonzero(is_long)):
        finders.append(_LongPrompts.of(texts.take(long), [names[index] for index in long]))
    if short := np.flatnonzero(~is_long).tolist():
        finders.append(_ShortPrompts.of({texts[index]: names[index] for index in short}))
    return Exclude(finders)


@dataclass(frozen=True)
class Exclude:
    finders: Sequence["_LongPrompts | _ShortPrompts"]
    name = "--exclude"

    def __call__(self, rows: Rows) -> Rows:
        for finder in self.finders:
            found = finder.find(rows).items()
            rows = rows.drop_each({row: _EXCLUDED._replace(see=place) for row, place in found})
        return rows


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


def _rarest_anchors(texts: Strings) -> tuple[Hashes, Ints]:
    """Each text's anchor that is rarest among all the texts, and where it starts in its text. Every
    place is tried, since prompts in one long template may differ in only a few bytes."""
    hashes, firsts = _anchors(texts.data), texts.offsets[:-1]
    slot_bits = max(len(hashes).bit_length(), 1)
    slots = (hashes >> np.uint64(64 - slot_bits)).view(np.int64)
    # A score has the count in its high bits and the place in its low bits.
    scores = np.bincount(slots)[slots] << slot_bits
    scores |= np.arange(len(scores))
    past_the_end = texts.offsets[1:, None] - np.arange(1, _ANCHOR_BYTES)
    scores[past_the_end] = np.iinfo(np.int64).max
    rarest = np.minimum.reduceat(scores, firsts) & (2**slot_bits - 1)
    return hashes[rarest], rarest - firsts


@dataclass(frozen=True)
class _LongPrompts:
    """Each test prompt is looked for by its rarest piece, its anchor. Where an anchor occurs, the
    text around it is looked up whole, so prompts that share an anchor need no comparison each."""

    # In order. Item i of the next two fields says where a prompt with anchor i would stand.
    anchors: Hashes
    bytes_before: Ints
    lengths: Ints
    # Each prompt, and where the test set has it.
    places: dict[bytes, str]

    @classmethod
    def of(cls, prompts: Strings, places: Sequence[str]) -> "_LongPrompts":
        """The prompts must be long enough."""
        texts = _bare(prompts)
        anchors, starts = _rarest_anchors(texts)
        columns = anchors, starts.astype(np.uint64), texts.byte_counts.astype(np.uint64)
        anchors, bytes_before, lengths = np.unique(np.column_stack(columns), axis=0).T.copy()
        first_places: dict[bytes, str] = {}
        for prompt, place in zip(texts.encoded(), places, strict=True):
            first_places.setdefault(prompt, place)
        return cls(anchors, bytes_before.astype(np.int64), lengths.astype(np.int64), first_places)

    def find(self, rows: Rows) -> dict[int, str]:
        """The place of the test prompt that each of these rows holds."""
        turns = rows.turns
        is_asked = np.isin(turns.roles.values, (SYSTEM, USER, TEXT))
        messages = np.flatnonzero(is_asked & rows.is_live[turns.row_of_message])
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
            low, high = texts.offsets[holder : holder + 2].tolist()
            if row in found:
                continue
            for index in range(first, end):
                start = hit - int(self.bytes_before[index])
                stop = start + int(self.lengths[index])
                if start < low or stop > high or _splits_a_number(data, stop, high):
                    continue
                if (place := self.places.get(data[start:stop])) is not None:
                    found[row] = place
                    break
        return found


def _splits_a_number(data: bytes, stop: int, high: int) -> bool:
    """The text "12 + 34" doesn't hold "12 + 3". `high` is where the text ends."""
    return stop < high and data[stop - 1 : stop + 1].isdigit()


@dataclass(frozen=True)
class _ShortPrompts:
    """A prompt such as "What is 2+2?" would be found inside many rows by chance. So it drops only
    the rows that ask just that, and nothing else."""

    # Each prompt's place in the test set, by its hash.
    places: dict[int, str]

    @classmethod
    def of(cls, places: Mapping[str, str]) -> "_ShortPrompts":
        return cls(dict(zip(_hashes(list(places)), places.values(), strict=True)))

    def find(self, rows: Rows) -> dict[int, str]:
        """The place of the test prompt that each of these rows holds."""
        turns = rows.turns
        questions = turns.sum_by_row(np.isin(turns.roles.values, (USER, TEXT)))
        asking = np.flatnonzero(rows.is_live & (questions == 1))
        asking = asking[turns.texts.byte_counts[turns.first_prompts[asking]] <= _MOST_BYTES]
        hashes = _hashes(turns.texts.take(turns.first_prompts[asking]).decoded)
        found = {}
        for row, key in zip(asking.tolist(), hashes, strict=True):
            if key in self.places:
                found[row] = self.places[key]
        return found


def _hashes(prompts: list[str]) -> list[int]:
    stripped = Strings.of([prompt.rstrip(_FINAL_MARKS) for prompt in prompts])
    return list(hash_folded(stripped).tolist())
