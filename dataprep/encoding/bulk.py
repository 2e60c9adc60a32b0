"""The fast path for causal models: one Jinja rendering for each pattern of roles.

Rows are filled into that rendering and tokenized whole, so no token boundary is assumed but at a
special token. Messages are then found by adding up how many characters each token holds. A row
whose sum is off has a spelled special token, or text that the tokenizer changed, and is left to
the reference.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.encoding.masking import Span
from dataprep.encoding.reference import TRAINED_ROLES, ReferenceEncoder, Tokens
from dataprep.encoding.templates import Unusable
from dataprep.encoding.vocabulary import Vocabulary
from dataprep.records import IGNORED_LABEL, Conversation, Ints, Mask, Ragged
from dataprep.rows import Form, Roles, Turns
from dataprep.strings import Strings

# What a template's filters would change: case, quotes, escapes, line ends, length.
_AWKWARD = "Mixed \"Case\" & <b>'q'</b> \\ {x}\n\n  é 한 Я\t" + "and on " * 700
# NumPy widens indices to 64 bits before it uses them, which for a whole chunk takes 20 MB.
_BLOCK_TOKENS = 2**16


@dataclass(frozen=True)
class _Layout:
    form: Form
    # The messages in the order that they are rendered.
    order: list[int]
    # Each message's span, and the row's width, if every text were empty.
    spans: Ints
    width: int
    # The ids before those of the form: a BOS, or the template's own system message.
    prefix: Ints


@dataclass
class Bulk:
    """A chunk's ids. Rows that aren't `sure` hold nothing of use."""

    ids: Ragged
    sure: Mask
    # For each pattern of roles: its rows, and their spans as [row, message, 3].
    groups: dict[Roles, tuple[Ints, Ints]]

    def tokens(self, row: int, roles: Roles) -> Tokens:
        rows, spans = self.groups[roles]
        own = spans[np.searchsorted(rows, row)].tolist()
        return Tokens.of(self.ids.row(row), roles, dict(enumerate(starmap(Span, own))))

    def labels(self, train_on: str) -> tuple[Ragged, Ints]:
        """The labels, and the number of tokens in each row's answers."""
        answer_lengths = np.zeros(len(self.sure), np.int64)
        edges = [np.array([0, len(self.ids.values)])]
        for roles, (rows, spans) in self.groups.items():
            answers = spans[:, [role in TRAINED_ROLES for role in roles]][:, :, ::2]
            answer_lengths[rows] = np.diff(answers).sum(axis=(1, 2))
            trained = answers[:, -1:] if train_on == "last" else answers
            edges.append((trained + self.ids.offsets[rows, None, None]).ravel())
        if train_on == "all":
            return self.ids, answer_lengths
        runs = np.diff(np.sort(np.concatenate(edges)))
        is_trained = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        labels = np.where(is_trained, self.ids.values, np.int32(IGNORED_LABEL))
        return Ragged(labels, self.ids.offsets), answer_lengths


def supports(vocabulary: Vocabulary) -> bool:
    """Whether tokens can be counted in characters: no step may lengthen a text unseen."""
    harmless = (
        step["type"] in ("NFC", "Prepend")
        or (step["type"], step.get("pattern"), step.get("content"))
        == ("Replace", {"String": " "}, "▁")
        for step in vocabulary.normalizers
    )
    return vocabulary.model == "BPE" and all(harmless)


class BulkEncoder:
    def __init__(
        self,
        reference: ReferenceEncoder,
        vocabulary: Vocabulary,
        tokenize: Callable[[Strings], tuple[Ragged, Mask]],
        stripped: bool,
    ) -> None:
        self._tokenize = tokenize
        self._reference, self._vocabulary, self._stripped = reference, vocabulary, stripped
        self._layout = lru_cache(maxsize=1024)(self._make_layout)

    def _make_layout(self, roles: Roles) -> _Layout | None:
        slots = [f"slot{index}x" for index in range(len(roles))]
        awkward = [_AWKWARD + slot for slot in slots]
        try:
            rendered, check = (
                self._reference.masker.locate(
                    Conversation(
                        [{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)]
                    )
                )
                for texts in (slots, awkward)
            )
        except Unusable:
            return None
        if rendered.notes or any(rendered.text.count(slot) != 1 for slot in slots):
            return None
        pieces = filter(None, re.split(f"({'|'.join(slots)})", rendered.text))
        form = [slots.index(piece) if piece in slots else piece for piece in pieces]
        if "".join(awkward[p] if isinstance(p, int) else p for p in form) != check.text:
            return None
        # Measure the template in token widths, which a prefix space or a stripped one changes.
        [(ids, offsets)] = self._reference.guard.encode([rendered.text])
        widths = self._vocabulary.widths[ids]
        chars = np.array([rendered.spans[index] for index in range(len(roles))])
        fixed = self._fixed_opening(rendered.text, ids, offsets, chars.min())
        if fixed:
            form[0], widths[:fixed] = str(form[0])[offsets[fixed, 0] :], 0
        ends = np.cumsum(widths)
        first = np.searchsorted(offsets[:, 1], chars[:, :1], "right")
        last = np.searchsorted(offsets[:, 0], chars[:, 1:], "left") - 1
        starts = ends[first] - widths[first] + chars[:, :1] - offsets[first, 0]
        spans = np.hstack([starts, ends[last] - (offsets[last, 1] - chars[:, 1:])])
        order = np.argsort(chars[:, 0]).tolist()
        sizes = np.array([[len(slot) for slot in slots]])
        spans -= _text_before(sizes, order)[0]
        width = int(ends[-1] - sizes.sum())
        prefix = np.concatenate([self._reference.prefix(roles), ids[:fixed]])
        return _Layout(form, order, spans, width, prefix)

    def _fixed_opening(self, text: str, ids: Ints, offsets: Ints, first_message: int) -> int:
        """How many tokens open every row alike, and so need no engine: those before the last
        special token ahead of the messages, since a text is first split at its special tokens."""
        added, ahead = self._vocabulary.added, ids[offsets[:, 1] <= first_message].tolist()
        count = max(
            (i for i, id_ in enumerate(ahead) if id_ in added and added[id_].special), default=0
        )
        if count:
            [(rest, _)] = self._reference.guard.encode([text[offsets[count, 0] :]])
            return count if np.array_equal(rest, ids[count:]) else 0
        return 0

    def _is_awkward(self, turns: Turns) -> Mask:
        """Rows that the template might treat in its own way."""
        texts = turns.texts
        odd = texts.holds_any(self._reference.triggers)
        if not self._stripped:
            odd = odd | (texts.stripped().sizes != texts.sizes)
        return turns.sum_by_row(odd) > 0

    def encode(self, turns: Turns, wanted: Mask) -> Bulk:
        groups = {own: rows[wanted[rows]] for own, rows in turns.by_roles.items()}
        layouts = {
            own: layout
            for own, rows in groups.items()
            if len(rows) and (layout := self._layout(own))
        }
        forms = {own: layout.form for own, layout in layouts.items()}
        ids, engine_sure = self._tokenize(turns.filled(forms))
        engine_sure &= ~self._is_awkward(turns)
        reach = self._reach(ids.values)
        bulk = Bulk(ids, np.zeros(len(turns), bool), {})
        prefixes = Ragged.of([ids.values[:0], *(layout.prefix for layout in layouts.values())])
        prefix_of = np.zeros(len(turns), np.int64)
        for number, (own, layout) in enumerate(layouts.items(), 1):
            rows = groups[own]
            sizes = turns.texts.chars[turns.roles.offsets[rows, None] + np.arange(len(own))]
            widths = reach[ids.offsets[rows + 1]] - reach[ids.offsets[rows]]
            sure = engine_sure[rows] & (widths == layout.width + sizes.sum(axis=1))
            rows, sizes = rows[sure], sizes[sure]
            spans = self._token_spans(
                ids, reach, rows, layout.spans + _text_before(sizes, layout.order)
            )
            bulk.sure[rows], bulk.groups[own] = True, (rows, spans + len(layout.prefix))
            prefix_of[rows] = number
        if len(prefixes.values):
            bulk.ids = _preceded(ids, prefixes, prefix_of)
        return bulk

    def _reach(self, ids: Ints) -> Ints:
        """How many characters start before each token, and before the end."""
        reach = np.zeros(len(ids) + 1, np.int32)
        for start in range(0, len(ids), _BLOCK_TOKENS):
            block = slice(start, start + _BLOCK_TOKENS)
            self._vocabulary.widths.take(ids[block], out=reach[1:][block], mode="clip")
        return np.cumsum(reach, out=reach, dtype=np.int32)

    def _token_spans(self, ids: Ragged, reach: Ints, rows: Ints, chars: Ints) -> Ints:
        """From characters to the tokens that overlap them, both counted from each row's start."""
        firsts = ids.offsets[rows, None, None]
        chars = chars.astype(np.int32) + reach[firsts]
        spans = np.searchsorted(reach, chars, "right") - 1
        ends = spans[:, :, 1:]
        following = ids.values[np.minimum(ends, len(ids.values) - 1)] if len(rows) else ends
        straddles = (reach[ends] < chars[:, :, 1:]) | self._vocabulary.continues[following]
        ends += straddles & (ends < ids.offsets[rows + 1, None, None])
        return np.asarray(spans - firsts)


def _preceded(ids: Ragged, prefixes: Ragged, chosen: Ints) -> Ragged:
    """Each row after its chosen prefix. Joining them as bytes takes only one copy."""
    rows, openings = (
        pa.Array.from_buffers(
            pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets * 4, values))]
        )
        for values, offsets in (ids, prefixes)
    )
    joined = pc.binary_join_element_wise(openings.take(chosen), rows, pa.scalar(b"", rows.type))
    lengths = ids.lengths + prefixes.lengths[chosen]
    return Ragged.from_lengths(np.frombuffer(joined.buffers()[2], np.int32, lengths.sum()), lengths)


def _text_before(sizes: Ints, order: list[int]) -> Ints:
    """How much message text comes before the start, stop and end of each span."""
    through = np.empty_like(sizes)
    through[:, order] = np.cumsum(sizes[:, order], axis=1)
    return np.stack([through - sizes, through, through], axis=-1)
