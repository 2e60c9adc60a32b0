"""The fast path for causal models: one Jinja rendering for each pattern of roles.

Each row's texts are put into that rendering, and the whole is tokenized. The messages are then
found among the tokens by adding up how many characters each token holds. If that sum differs from
the row's length, the row spells a special token or the tokenizer changed its text, and it is left
to the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from dataprep.core.arrays import Strings, as_binary, surround
from dataprep.core.codes import IGNORED_LABEL
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.rows import Roles, Turns
from dataprep.tokenization.fast.template_layout import make_layout, text_before
from dataprep.tokenization.masking import Span
from dataprep.tokenization.reference import TRAINED_ROLES, ReferenceEncoder, Tokens
from dataprep.tokenization.vocabulary import Vocabulary

# NumPy widens indices to 64 bits before it uses them, which for a whole chunk takes 20 MB.
_BLOCK_TOKENS = 2**16


@dataclass
class BulkTokens:
    """A chunk's ids. Those of rows that aren't `trusted` are to be ignored."""

    ids: Ragged
    trusted: Mask
    # For each pattern of roles: its rows, and their spans, indexed by [row, message, edge].
    groups: dict[Roles, tuple[Ints, Ints]]

    def tokens(self, row: int, roles: Roles) -> Tokens:
        rows, spans = self.groups[roles]
        edges = enumerate(spans[np.searchsorted(rows, row)].tolist())
        found = [Span(start, stop, end, index) for index, (start, stop, end) in edges]
        return Tokens.of(self.ids.row(row), roles, found)

    def labels(self, train_on: str) -> tuple[Ragged, Ints]:
        """The labels, and the number of tokens in each row's answers."""
        answer_lengths = np.zeros(len(self.trusted), np.int64)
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
    """Whether tokens can be traced to characters by counting. Most normalizers break that."""
    harmless = (
        step["type"] in ("NFC", "Prepend")
        or (step["type"], step.get("pattern"), step.get("content"))
        == ("Replace", {"String": " "}, "▁")
        for step in vocabulary.normalizers
    )
    return vocabulary.model == "BPE" and all(harmless)


class BulkEncoder:
    """Encodes a chunk's plain rows in one call of an engine."""

    def __init__(
        self,
        reference: ReferenceEncoder,
        vocabulary: Vocabulary,
        tokenize: Callable[[Strings], tuple[Ragged, Mask]],
        is_stripped: bool,
    ) -> None:
        self._tokenize = tokenize
        self._reference, self._vocabulary, self._is_stripped = reference, vocabulary, is_stripped
        self._layout = lru_cache(maxsize=1024)(partial(make_layout, reference, vocabulary))

    def _needs_jinja(self, turns: Turns) -> Mask:
        """Rows that the template might change: they hold a trigger, or outer white space."""
        texts = turns.texts
        special = texts.holds_any(self._reference.triggers)
        if not self._is_stripped:
            special = special | (texts.stripped().byte_counts != texts.byte_counts)
        return turns.sum_by_row(special) > 0

    def encode(self, turns: Turns, wanted: Mask) -> BulkTokens:
        groups = {roles: rows[wanted[rows]] for roles, rows in turns.rows_by_roles.items()}
        present = (roles for roles, rows in groups.items() if len(rows))
        layouts = {roles: layout for roles in present if (layout := self._layout(roles))}
        formats = {roles: layout.text_format for roles, layout in layouts.items()}
        ids, engine_trusted = self._tokenize(turns.formatted(formats))
        engine_trusted &= ~self._needs_jinja(turns)
        char_offsets = self._char_offsets(ids.values)
        bulk = BulkTokens(ids, np.zeros(len(turns), bool), {})
        prefixes = Ragged.of([ids.values[:0], *(layout.prefix for layout in layouts.values())])
        prefix_of = np.zeros(len(turns), np.int64)
        for number, (roles, layout) in enumerate(layouts.items(), 1):
            rows = groups[roles]
            sizes = turns.texts.char_counts[turns.roles.offsets[rows, None] + np.arange(len(roles))]
            widths = char_offsets[ids.offsets[rows + 1]] - char_offsets[ids.offsets[rows]]
            trusted = engine_trusted[rows] & (widths == layout.width + sizes.sum(axis=1))
            rows, sizes = rows[trusted], sizes[trusted]
            char_spans = layout.spans + text_before(sizes, layout.order)
            spans = self._token_spans(ids, char_offsets, rows, char_spans)
            bulk.trusted[rows], bulk.groups[roles] = True, (rows, spans + len(layout.prefix))
            prefix_of[rows] = number
        if len(prefixes.values):
            bulk.ids = surround(ids, as_binary(prefixes).take(prefix_of))
        return bulk

    def _char_offsets(self, ids: Ints) -> Ints:
        """How many characters start before each token, with the total as a last entry."""
        char_offsets = np.zeros(len(ids) + 1, np.int32)
        for start in range(0, len(ids), _BLOCK_TOKENS):
            block = slice(start, start + _BLOCK_TOKENS)
            self._vocabulary.widths.take(ids[block], out=char_offsets[1:][block], mode="clip")
        return np.cumsum(char_offsets, out=char_offsets, dtype=np.int32)

    def _token_spans(self, ids: Ragged, char_offsets: Ints, rows: Ints, chars: Ints) -> Ints:
        """Turn spans of characters into the spans of the tokens that overlap them, row by row."""
        firsts = ids.offsets[rows, None, None]
        chars = chars.astype(np.int32) + char_offsets[firsts]
        spans = np.searchsorted(char_offsets, chars, "right") - 1
        ends = spans[:, :, 1:]
        following = ids.values[np.minimum(ends, len(ids.values) - 1)] if len(rows) else ends
        ends_inside = char_offsets[ends] < chars[:, :, 1:]
        straddles = ends_inside | self._vocabulary.starts_mid_char[following]
        ends += straddles & (ends < ids.offsets[rows + 1, None, None])
        return np.asarray(spans - firsts)
