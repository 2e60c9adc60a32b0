"""The fast path for causal models: one Jinja rendering for each pattern of roles.

Rows are filled into that rendering and tokenized whole, so no token boundary is assumed but at a
special token. Messages are then found by adding up how many characters each token holds. A row
whose sum is off has a spelled special token, or text that the tokenizer changed, and is left to
the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import starmap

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
        self._layout = lru_cache(maxsize=1024)(partial(make_layout, reference, vocabulary))

    def _is_awkward(self, turns: Turns) -> Mask:
        """Rows that the template might treat in its own way."""
        texts = turns.texts
        odd = texts.holds_any(self._reference.triggers)
        if not self._stripped:
            odd = odd | (texts.stripped().byte_counts != texts.byte_counts)
        return turns.sum_by_row(odd) > 0

    def encode(self, turns: Turns, wanted: Mask) -> Bulk:
        groups = {own: rows[wanted[rows]] for own, rows in turns.rows_by_roles.items()}
        layouts = {
            own: layout
            for own, rows in groups.items()
            if len(rows) and (layout := self._layout(own))
        }
        forms = {own: layout.form for own, layout in layouts.items()}
        ids, engine_sure = self._tokenize(turns.formatted(forms))
        engine_sure &= ~self._is_awkward(turns)
        reach = self._reach(ids.values)
        bulk = Bulk(ids, np.zeros(len(turns), bool), {})
        prefixes = Ragged.of([ids.values[:0], *(layout.prefix for layout in layouts.values())])
        prefix_of = np.zeros(len(turns), np.int64)
        for number, (own, layout) in enumerate(layouts.items(), 1):
            rows = groups[own]
            sizes = turns.texts.char_counts[turns.roles.offsets[rows, None] + np.arange(len(own))]
            widths = reach[ids.offsets[rows + 1]] - reach[ids.offsets[rows]]
            sure = engine_sure[rows] & (widths == layout.width + sizes.sum(axis=1))
            rows, sizes = rows[sure], sizes[sure]
            spans = self._token_spans(
                ids, reach, rows, layout.spans + text_before(sizes, layout.order)
            )
            bulk.sure[rows], bulk.groups[own] = True, (rows, spans + len(layout.prefix))
            prefix_of[rows] = number
        if len(prefixes.values):
            bulk.ids = surround(ids, as_binary(prefixes).take(prefix_of))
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
