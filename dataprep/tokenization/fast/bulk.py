"""The fast path for causal models: one Jinja rendering for each skeleton.

Each row's slots are put into that rendering, and the whole is tokenized. The messages are then
found among the tokens by adding up how many characters each token holds. If that sum differs from
the row's length, the row spells a special token or the tokenizer changed its text, and it is left
to the reference. A row whose skeleton has no layout is rendered alone, and tokenized with the rest.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dataprep.core.arrays import Strings, as_binary, surround
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.rows import Extras, TextFormat, Turns, conversations_of, in_formats
from dataprep.tokenization import slow_lane
from dataprep.tokenization.fast.bulk_tokens import BulkTokens, span_kind
from dataprep.tokenization.fast.grouping import Grouper, Groups
from dataprep.tokenization.fast.skeletons import Skeleton
from dataprep.tokenization.fast.template_layout import SPELLINGS, LayoutMaker, TemplateLayout
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.templates import UnusableRow
from dataprep.tokenization.vocabulary import Vocabulary

# A layout costs as much as rendering some ten rows, though later chunks may use it again. So one
# is made for a skeleton of that many rows, and for a chunk's commonest few if they are short.
_ROWS_FOR_A_LAYOUT, _COMMONEST, _SHORT_MESSAGES = 10, 32, 12


def supports(vocabulary: Vocabulary) -> bool:
    """Whether tokens can be traced to characters by counting. Most normalizers break that."""
    harmless = (
        step["type"] in ("NFC", "Prepend")
        or (step["type"], step.get("pattern"), step.get("content"))
        == ("Replace", {"String": " "}, "▁")
        for step in vocabulary.normalizers
    )
    return vocabulary.model == "BPE" and all(harmless)


class Encoded(NamedTuple):
    tokens: BulkTokens
    # Why each row took the slow lane. The reference gets rows neither trusted nor unusable.
    slow: dict[int, str]
    unusable: dict[int, UnusableRow]
    # A row of each layout that is used for the first time.
    first_uses: list[int]


class _Draft:
    """A chunk's rows as they will be tokenized, and what their tokens must add up to."""

    def __init__(self, count: int, slots: Strings) -> None:
        self.texts, self.formats = [slots], list[tuple[Ints, TextFormat, Ints]]()
        self._text_count = len(slots)
        # -1 for a row that has no text.
        self.widths, self.notes = np.full(count, -1), np.zeros(count, np.int32)
        self.prefixes: list[Ints] = [np.empty(0, np.int32)]
        self.prefix_of = np.zeros(count, np.int64)
        self.spans: list[Ints] = [np.empty((0, 5), np.int64)]
        self.span_rows: list[Ints] = [np.empty(0, np.int64)]

    def add_texts(self, texts: Strings) -> Ints:
        """Returns the numbers by which formats can name them."""
        self.texts.append(texts)
        self._text_count += len(texts)
        return np.arange(self._text_count - len(texts), self._text_count)

    def add_prefix(self, rows: Ints | list[int], ids: Ints) -> None:
        self.prefix_of[rows] = len(self.prefixes)
        self.prefixes.append(ids)


class BulkEncoder:
    """Encodes a chunk's rows in one call of an engine."""

    def __init__(
        self,
        reference: ReferenceEncoder,
        vocabulary: Vocabulary,
        tokenize: Callable[[Strings], tuple[Ragged, Mask]],
        is_stripped: bool,
    ) -> None:
        self._tokenize, self._reference, self._vocabulary = tokenize, reference, vocabulary
        self._grouper = Grouper(reference, vocabulary, is_stripped)
        self._layout = lru_cache(2048)(
            LayoutMaker(reference, vocabulary, self._grouper.tool_text).layout
        )

    def encode(self, turns: Turns, extras: Mapping[int, Extras], wanted: Mask) -> Encoded:
        groups = self._grouper.group(turns, extras, wanted)
        draft, slow, first_uses = _Draft(len(turns), groups.slots), dict[int, str](), []
        by_size = sorted(groups.rows.items(), key=lambda group: -len(group[1]))
        for rank, (skeleton, rows) in enumerate(by_size):
            made = self._layout.cache_info().misses
            if not is_worth_a_layout(skeleton, len(rows), rank):
                slow |= dict.fromkeys(rows.tolist(), slow_lane.RARE)
            elif layout := self._layout(skeleton):
                _lay_out(draft, rows, layout, groups)
                first_uses += rows[: self._layout.cache_info().misses - made].tolist()
            else:
                slow |= dict.fromkeys(rows.tolist(), slow_lane.NO_LAYOUT)
        unusable = self._render(draft, turns, extras, sorted(slow))
        tokens = self._tokens(draft)
        left = np.flatnonzero(wanted & ~tokens.trusted).tolist()
        for row in left:
            slow[row] = slow_lane.REFUSED if row in unusable else slow_lane.CHANGED_TEXT
        return Encoded(tokens, slow, unusable, first_uses)

    def _render(
        self, draft: _Draft, turns: Turns, extras: Mapping[int, Extras], rows: list[int]
    ) -> dict[int, UnusableRow]:
        """Add `rows` to the draft, each as Jinja renders it. Returns the rows that Jinja
        refuses."""
        reference, vocabulary = self._reference, self._vocabulary
        unusable, texts, spans, span_rows = {}, dict[int, str](), list[tuple[int, ...]](), []
        by_prefix: dict[bytes, list[int]] = {}
        rows = rows if vocabulary.can_place_characters else []
        for row, conversation in zip(rows, conversations_of(turns, extras, rows), strict=True):
            try:
                text, found, notes = reference.locate(conversation)
            except UnusableRow as reason:
                unusable[row] = reason.with_traceback(None)
                continue
            if reference.guard.has_hidden(text):
                continue
            messages, place = conversation.messages, vocabulary.placer(text)
            texts[row], draft.widths[row], draft.notes[row] = text, place(len(text)), notes
            for start, stop, end, index in found:
                spans.append(
                    (place(start), place(stop), place(end), index, span_kind(messages[index]))
                )
            span_rows += [row] * len(found)
            by_prefix.setdefault(
                reference.prefix([messages[0]["role"]], text).tobytes(), []
            ).append(row)
        if texts:
            numbers = draft.add_texts(Strings.of(list(texts.values())))
            draft.formats.append((np.array(list(texts)), [0], numbers[:, None]))
            draft.spans.append(np.array(spans))
            draft.span_rows.append(np.array(span_rows))
            for prefix, alike in by_prefix.items():
                draft.add_prefix(alike, np.frombuffer(prefix, np.int32))
        return unusable

    def _tokens(self, draft: _Draft) -> BulkTokens:
        ids, trusted = self._tokenize(in_formats(len(draft.widths), draft.texts, draft.formats))
        char_offsets = self._char_offsets(ids.values)
        trusted &= np.diff(char_offsets[ids.offsets]) == draft.widths
        rows = np.concatenate(draft.span_rows)
        order = np.argsort(rows, kind="stable")
        order = order[trusted[rows[order]]]
        rows, spans = rows[order], np.concatenate(draft.spans).take(order, axis=0)
        spans[:, :3] = self._token_spans(ids, char_offsets, rows, spans[:, :3])
        if len((prefixes := Ragged.of(draft.prefixes)).values):
            spans[:, :3] += prefixes.lengths[draft.prefix_of[rows], None]
            ids = surround(ids, as_binary(prefixes).take(draft.prefix_of))
        return BulkTokens(ids, trusted, draft.notes, spans, rows).without_mute_answers()

    def _char_offsets(self, ids: Ints) -> Ints:
        """How many characters start before each token, with the total as a last entry."""
        # Every id has a width. Checking that, as NumPy's `take` must, takes twice as long.
        widths = pc.take(self._vocabulary.widths, ids, boundscheck=False).to_numpy()
        char_offsets = np.empty(len(ids) + 1, np.int32)
        char_offsets[0] = 0
        np.cumsum(widths, out=char_offsets[1:], dtype=np.int32)
        return char_offsets

    def _token_spans(self, ids: Ragged, char_offsets: Ints, rows: Ints, chars: Ints) -> Ints:
        """Turn spans of characters into the spans of the tokens that overlap them, row by row."""
        firsts = ids.offsets[rows, None]
        chars = chars.astype(np.int32) + char_offsets[firsts]
        spans = np.searchsorted(char_offsets, chars, "right") - 1
        ends = spans[:, 1:]
        following = ids.values[np.minimum(ends, len(ids.values) - 1)] if len(rows) else ends
        ends_inside = char_offsets[ends] < chars[:, 1:]
        straddles = ends_inside | self._vocabulary.starts_mid_char[following]
        ends += straddles & (ends < ids.offsets[rows + 1, None])
        return np.asarray(spans - firsts)


def is_worth_a_layout(skeleton: Skeleton, rows: int, rank: int) -> bool:
    return rows >= _ROWS_FOR_A_LAYOUT or (rank < _COMMONEST and len(skeleton[0]) <= _SHORT_MESSAGES)


def _lay_out(draft: _Draft, rows: Ints, layout: TemplateLayout, groups: Groups) -> None:
    numbers = groups.first_slots[rows, None] + layout.slots
    filled = np.zeros((len(rows), len(layout.slots) + 1), np.int64)
    filled[:, 1:] = groups.slots.char_counts[numbers] - groups.shortfalls[numbers]
    for place in np.flatnonzero(layout.spellings).tolist():
        given = groups.slots.take(numbers[:, place])
        spelled = Strings.of(list(map(SPELLINGS[layout.spellings[place]], given.decoded)))
        filled[:, place + 1] += spelled.char_counts - given.char_counts
        numbers[:, place] = draft.add_texts(spelled)
    np.cumsum(filled, axis=1, out=filled)
    spans = np.tile(layout.spans, (len(rows), 1, 1))
    spans[:, :, :3] += filled[:, layout.places_before]
    draft.formats.append((rows, layout.text_format, numbers))
    draft.widths[rows], draft.notes[rows] = layout.width + filled[:, -1], layout.notes
    draft.spans.append(spans.reshape(-1, 5))
    draft.span_rows.append(np.repeat(rows, len(layout.spans)))
    draft.add_prefix(rows, layout.prefix)
