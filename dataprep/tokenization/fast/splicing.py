"""The fast path for causal models whose tokenizer splits at spaces, as Unigram ones do.

Such a tokenizer normalizes and drops characters, so `bulk.py` can't trace its tokens by counting.
But a text that stands between spaces or special tokens gets the same ids alone as in its row. So
each message is tokenized alone, and its ids are spliced between those of the template:

    <s> | ▁Where ▁is ▁it ? | ▁A : | ▁On ▁its ▁way | </s>
    glue       slot 0        glue      slot 1       glue

Only rows of plain messages are taken. Any other row is left to the reference.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.core.arrays import Strings, as_binary, as_ids
from dataprep.core.conversation import Conversation
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.rows import Extras, Roles, Turns
from dataprep.tokenization import slow_lane
from dataprep.tokenization.fast import probes
from dataprep.tokenization.fast.bulk import Encoded, is_worth_a_layout
from dataprep.tokenization.fast.bulk_tokens import BulkTokens, span_table
from dataprep.tokenization.fast.grouping import Grouper
from dataprep.tokenization.fast.skeletons import plain_skeleton
from dataprep.tokenization.reference import ReferenceEncoder, Tokens
from dataprep.tokenization.vocabulary import Vocabulary

# No vocabulary has this private-use character, so a word that begins with it gets a lone "▁".
_UNKNOWN = "\ue9f3"


class _Layout(NamedTuple):
    """The template's ids for one sequence of roles."""

    # As int32 bytes: the ids before each slot, and those after the last.
    glue: list[bytes]
    # A `span_table` in tokens, if every slot were empty.
    spans: Ints
    # For each edge of a span, how many slots come before that edge.
    slots_before: Ints
    # For each span, whether a lone "▁" at its start stands for the space before the message.
    skips_lone_mark: Mask
    notes: int


class SplicingEncoder:
    """Has the interface of `BulkEncoder`. `tokenize` must be the word cache."""

    def __init__(
        self,
        reference: ReferenceEncoder,
        vocabulary: Vocabulary,
        tokenize: Callable[[Strings], tuple[Ragged, Mask]],
        is_stripped: bool,
    ) -> None:
        self._tokenize, self._reference, self._vocabulary = tokenize, reference, vocabulary
        self._grouper = Grouper(reference, vocabulary, is_stripped)
        self._layout = lru_cache(2048)(self._find_layout)
        self._mark = vocabulary.pre_tokenizers[-1]["replacement"]
        self._specials = [token.content for token in vocabulary.added.values() if token.special]

    def encode(self, turns: Turns, extras: Mapping[int, Extras], wanted: Mask) -> Encoded:
        groups, count = self._grouper.group(turns, extras, wanted), len(turns)
        slots, is_trusted = self._tokenize(groups.slots)
        is_trusted &= (slots.lengths > 0) & ~groups.slots.holds_any(self._specials)
        # Where a normalizer removes a text's first character, `tokenizers` shifts the offsets.
        is_trusted &= ~groups.slots.matches(r"^\pC")
        # The rows' ids are made group by group. Place 0 is the empty row of those not taken.
        made, places = [pa.array([b""], pa.large_binary())], np.zeros(count, np.int64)
        spans: list[Ints] = [np.empty((0, 5), np.int64)]
        span_rows: list[Ints] = [np.empty(0, np.int64)]
        notes, slow, first_uses = np.zeros(count, np.int32), dict[int, str](), []
        by_size = sorted(groups.rows.items(), key=lambda group: -len(group[1]))
        for rank, (skeleton, rows) in enumerate(by_size):
            roles, known = (
                tuple(shape[0] for shape in skeleton[0]),
                self._layout.cache_info().misses,
            )
            if not is_worth_a_layout(skeleton, len(rows), rank):
                slow |= dict.fromkeys(rows.tolist(), slow_lane.RARE)
                continue
            if skeleton != plain_skeleton(roles) or not (layout := self._layout(roles)):
                slow |= dict.fromkeys(rows.tolist(), slow_lane.NO_LAYOUT)
                continue
            numbers = groups.first_slots[rows, None] + np.arange(len(roles))
            is_taken = is_trusted[numbers].all(axis=1)
            slow |= dict.fromkeys(rows[~is_taken].tolist(), slow_lane.CHANGED_TEXT)
            rows = rows[is_taken]
            ids, row_spans = self._spliced(layout, slots, numbers[is_taken])
            places[rows], notes[rows] = sum(map(len, made)) + np.arange(len(rows)), layout.notes
            made.append(ids)
            spans.append(row_spans)
            span_rows.append(np.repeat(rows, len(layout.spans)))
            if self._layout.cache_info().misses > known:
                first_uses += rows[:1].tolist()
        order = np.argsort(rows := np.concatenate(span_rows), kind="stable")
        ids = as_ids(pa.concat_arrays(made).take(places))
        tokens = BulkTokens(ids, places > 0, notes, np.concatenate(spans)[order], rows[order])
        return Encoded(tokens, slow, {}, first_uses)

    def _spliced(self, layout: _Layout, slots: Ragged, numbers: Ints) -> tuple[pa.Array, Ints]:
        """Each row's ids as bytes, and all their spans. `numbers` has each row's slots."""
        glue = [pa.scalar(ids, pa.large_binary()) for ids in (*layout.glue, b"")]
        parts, by_slot = [glue[0]], as_binary(slots)
        for place in range(numbers.shape[1]):
            parts += by_slot.take(numbers[:, place]), glue[place + 1]
        filled = np.pad(slots.lengths[numbers].cumsum(axis=1), ((0, 0), (1, 0)))
        spans = np.tile(layout.spans, (len(numbers), 1, 1))
        spans[:, :, :3] += filled[:, layout.slots_before]
        first_ids = slots.values[slots.offsets[numbers[:, layout.spans[:, 3]]]]
        is_lone = first_ids == self._vocabulary.tokenizer.token_to_id(self._mark)
        spans[:, :, 0] += is_lone & layout.skips_lone_mark
        return pc.binary_join_element_wise(*parts, glue[-1]), spans.reshape(-1, 5)

    def _find_layout(self, roles: Roles) -> _Layout | None:
        """None where the template changes the texts, or writes against them with no space."""
        slots, ids, spans, notes = self._by_reference(roles, _UNKNOWN + "{}x")
        glue, ends, rest = [], [], ids.tobytes()
        for slot in range(len(roles)):
            before, found, rest = rest.partition(slots.row(slot).tobytes())
            if not found or len(before) % 4 or not self._starts_a_word(rest[:4]):
                return None
            glue.append(before)
            ends.append(len(ids) - len(rest) // 4)
        skips_lone_mark = spans[:, 0] == (ends - slots.lengths)[spans[:, 3]] + 1
        spans[:, 0] -= skips_lone_mark
        slots_before = np.searchsorted(ends, spans[:, :3], "right")
        spans[:, :3] -= slots.offsets[slots_before]
        layout = _Layout([*glue, rest], spans, slots_before, skips_lone_mark, notes)
        for form in ("a {}", "7", probes.harsh_text(self._reference) + " {}"):
            slots, ids, spans, _ = self._by_reference(roles, form)
            got_ids, got_spans = self._spliced(layout, slots, np.arange(len(roles))[None])
            if got_ids[0].as_py() != ids.tobytes() or not np.array_equal(got_spans, spans):
                return None
        return layout

    def _by_reference(self, roles: Roles, form: str) -> tuple[Ragged, Ints, Ints, int]:
        """For a row whose texts have this form: each text's ids alone, and the row's ids, spans and
        notes. A row that the template refuses has no ids."""
        texts = [form.replace("{}", str(slot)) for slot in range(len(roles))]
        slots = Ragged.of([ids for ids, _ in self._reference.guard.encode(texts)])
        conversation = Conversation.of(roles, texts)
        [tokens] = self._reference.encode([conversation])
        if not isinstance(tokens, Tokens):
            tokens = Tokens(np.empty(0, np.int32), [], [], [])
        spans = span_table(sorted(tokens.prompts + tokens.answers), conversation.messages)
        return slots, tokens.ids, spans, tokens.notes

    def _starts_a_word(self, id_bytes: bytes) -> bool:
        if not id_bytes:
            return True
        id_ = int(np.frombuffer(id_bytes, np.int32)[0])
        is_added = id_ in self._vocabulary.added and id_ != self._reference.unk_id
        return is_added or self._vocabulary.tokenizer.id_to_token(id_).startswith(self._mark)
