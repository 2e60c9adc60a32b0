"""A chunk's ids with the spans of all its messages, and the labels that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dataprep.core.codes import IGNORED_LABEL
from dataprep.core.conversation import Message, is_context
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.tokenization.masking import Span
from dataprep.tokenization.reference import TRAINED_ROLES, Tokens

_PROMPT, _ANSWER, _CONTEXT = range(3)
# The columns of a `span_table`.
_START, _STOP, _END, _MESSAGE, _KIND = range(5)


def span_kind(message: Message) -> int:
    if message["role"] not in TRAINED_ROLES:
        return _PROMPT
    return _CONTEXT if is_context(message) else _ANSWER


def span_table(spans: Sequence[Span], messages: Sequence[Message]) -> Ints:
    """A row for each span: its fields, and then its `span_kind`."""
    return np.array([(*span, span_kind(messages[span.message])) for span in spans]).reshape(-1, 5)


@dataclass
class BulkTokens:
    """The ids of rows that aren't `trusted` are to be ignored."""

    ids: Ragged
    trusted: Mask
    notes: Ints
    # A `span_table` for the trusted rows, in the order of the text, and the row of each span.
    spans: Ints
    span_rows: Ints

    def without_mute_answers(self) -> "BulkTokens":
        """A row with an answer of no tokens is left to the reference, which says why."""
        spans, trusted = self.spans, self.trusted.copy()
        is_mute = (spans[:, _KIND] == _ANSWER) & (spans[:, _STOP] <= spans[:, _START])
        if not is_mute.any():
            return self
        trusted[self.span_rows[is_mute]] = False
        kept = trusted[self.span_rows]
        return BulkTokens(self.ids, trusted, self.notes, spans[kept], self.span_rows[kept])

    def tokens(self, row: int) -> Tokens:
        by_kind: tuple[list[Span], ...] = [], [], []
        first, last = self.span_rows.searchsorted([row, row + 1]).tolist()
        for *span, kind in self.spans[first:last].tolist():
            by_kind[kind].append(Span(*span))
        prompts, answers, context = map(sorted, by_kind)
        return Tokens(self.ids.row(row), prompts, answers, context, int(self.notes[row]))

    def _last_message(self, kind: int) -> Ints:
        """For each row, the index of its last message of a kind, or -1."""
        last, chosen = np.full(len(self.trusted), -1), self.spans[:, _KIND] == kind
        np.maximum.at(last, self.span_rows[chosen], self.spans[chosen, _MESSAGE])
        return last

    def teaches(self, train_on: str) -> Mask:
        """Which rows have an answer to learn."""
        least = self._last_message(_CONTEXT) if train_on == "last" else -1
        return self._last_message(_ANSWER) > least

    def answer_lengths(self) -> Ints:
        sizes = (self.spans[:, _END] - self.spans[:, _START]) * (self.spans[:, _KIND] == _ANSWER)
        return np.bincount(self.span_rows, sizes, len(self.trusted)).astype(np.int64)

    def labels(self, train_on: str) -> Ragged:
        """With "all", the spans that are chosen here are those that get no labels."""
        chosen = self.spans[:, _KIND] == (_CONTEXT if train_on == "all" else _ANSWER)
        if train_on == "last":
            chosen &= self.spans[:, _MESSAGE] == self._last_message(_ANSWER)[self.span_rows]
        if train_on == "all" and not chosen.any():
            return self.ids
        spans = self.spans.compress(chosen, axis=0)
        edges = spans[:, [_START, _END]] + self.ids.offsets[self.span_rows[chosen], None]
        # Two spans may share a token.
        runs = np.diff(np.maximum.accumulate(np.r_[0, edges.ravel(), len(self.ids.values)]))
        is_trained = np.arange(len(runs)) % 2 == (train_on != "all")
        # No id is negative, so the lesser of an id and its ceiling is its label.
        ceilings = np.where(is_trained, np.iinfo(np.int32).max, IGNORED_LABEL).astype(np.int32)
        labels = np.repeat(ceilings, runs)
        return Ragged(np.minimum(labels, self.ids.values, out=labels), self.ids.offsets)
