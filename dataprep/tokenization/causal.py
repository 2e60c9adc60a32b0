"""Encode conversations for a decoder-only model."""

from functools import reduce
from itertools import islice
from operator import or_
from typing import Any

import numpy as np

from dataprep.core.conversation import Conversation
from dataprep.core.ragged import Mask
from dataprep.core.rows import Messages, Rows, Turns
from dataprep.errors import DataprepError
from dataprep.tokenization.encoder import Disagreement, Draft, Encoder, Single
from dataprep.tokenization.fast import bulk
from dataprep.tokenization.fast.engines import choose_engine
from dataprep.tokenization.reference import ReferenceEncoder, Tokens
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.templates import Unusable
from dataprep.tokenization.truncation import Search, Truncator

# How many long rows are shortened at once. Each holds a few versions of itself meanwhile.
_SEARCHES = 256


class CausalEncoder(Encoder):
    def __init__(self, spec: TokenizationSpec) -> None:
        super().__init__(spec)
        self.reference = ReferenceEncoder(spec, self.vocabulary)
        self._check_room()
        if not self.reference.masker.ends_last_answer:
            self.warnings.append(
                f"No end token follows the last answer in {self.reference.template.name}, so the "
                "model won't learn to stop there. Give one that has it with --chat-template."
            )
        if spec.use_fast_path and bulk.supports(self.vocabulary):
            self.engine = choose_engine(self.vocabulary)
        self._bulk = bulk.BulkEncoder(
            self.reference, self.vocabulary, self.run_engine, not spec.keeps_whitespace
        )

    def _check_room(self) -> None:
        roles = ("user", "assistant")
        least = Conversation([{"role": role, "content": "a"} for role in roles])
        [tokens] = self.reference.encode([least])
        if isinstance(tokens, Unusable):
            raise tokens
        needed = len(tokens.ids)
        if needed > self.spec.max_len:
            raise DataprepError(
                f"--max-len {self.spec.max_len} is too small: {self.reference.template.name} "
                f"takes {needed} tokens with a one-word question and answer. "
                f"Raise --max-len to well over {needed}."
            )

    def _encode_each(
        self, conversations: list[Conversation], fast: bool
    ) -> list[Tokens | Unusable]:
        found: dict[int, Tokens | Unusable] = {}
        if plain := {i: own for i, own in enumerate(conversations) if fast and own.is_plain}:
            turns = Turns.gather(len(conversations), [Messages.of(plain)])
            encoded = self._bulk.encode(turns, np.ones(len(turns), bool))
            for index in np.flatnonzero(encoded.sure).tolist():
                tokens = encoded.tokens(index, turns.roles_of(index))
                found[index] = tokens._replace(ids=tokens.ids.copy())  # lets the others go
        left = [index for index in range(len(conversations)) if index not in found]
        found.update(
            zip(left, self.reference.encode([conversations[i] for i in left]), strict=True)
        )
        return [found[index] for index in range(len(conversations))]

    def _encode(self, rows: Rows, wanted: Mask, fast: bool) -> tuple[Draft, dict[int, Single], int]:
        draft, slow = Draft.empty(len(rows)), wanted
        searches: dict[int, Search[Single]] = {}
        if fast:
            is_plain = wanted.copy()
            is_plain[list(rows.extras)] = False
            encoded = self._bulk.encode(rows.turns, is_plain)
            labels, answer_lengths = encoded.labels(self.spec.options.train_on)
            fits = encoded.ids.lengths <= self.spec.max_len
            draft = Draft(encoded.ids, labels, encoded.sure & fits, answer_lengths)
            self._compare(rows, encoded, draft)
            slow = wanted & ~encoded.sure
            for row in np.flatnonzero(encoded.sure & ~fits).tolist():
                long = encoded.tokens(row, rows.turns.roles_of(row))
                searches[row] = self._finish(rows, row, long)
        left = np.flatnonzero(slow).tolist()
        results = self.reference.encode([rows.conversation(row) for row in left])
        for row, tokens in zip(left, results, strict=True):
            searches[row] = self._finish(rows, row, tokens)
        return draft, self._run_together(searches, fast), len(left)

    def _run_together(self, searches: dict[int, Search[Single]], fast: bool) -> dict[int, Single]:
        """Advance some searches a step at a time, and encode what they ask for in one call."""
        singles: dict[int, Single] = {}
        waiting, replies = iter(searches), list[tuple[int, Any]]()
        while replies := replies + [(r, None) for r in islice(waiting, _SEARCHES - len(replies))]:
            asked = {}
            for row, reply in replies:
                advance = searches[row].throw if isinstance(reply, Unusable) else searches[row].send
                try:
                    asked[row] = advance(reply)
                except StopIteration as end:
                    singles[row] = end.value
            replies = list(zip(asked, self._encode_each(list(asked.values()), fast), strict=True))
        return singles

    def _compare(self, rows: Rows, encoded: bulk.Bulk, draft: Draft) -> None:
        sample = self._sample(encoded.sure, encoded.ids.lengths)
        results = self.reference.encode([rows.conversation(row) for row in sample])
        for row, expected in zip(sample, results, strict=True):
            got = encoded.tokens(row, rows.turns.roles_of(row))
            if (
                isinstance(expected, Unusable)
                or not np.array_equal(got.ids, expected.ids)
                or got[1:] != expected[1:]
                or not np.array_equal(
                    draft.labels.row(row), expected.labels(self.spec.options.train_on)
                )
            ):
                raise Disagreement

    def _finish(self, rows: Rows, row: int, tokens: Tokens | Unusable) -> Search[Single]:
        if isinstance(tokens, Unusable):
            return Single([], reason=str(tokens))
        options, max_len, length = self.spec.options, self.spec.max_len, len(tokens.ids)
        single = Single([], length, sum(a.end - a.start for a in tokens.answers), tokens.notes)
        parts = [tokens]
        if length > max_len:
            if reason := self._overflow(rows, row, f"{length:,} tokens, over --max-len {max_len}"):
                return single._replace(reason=reason)
            truncator = Truncator(max_len, self.vocabulary.continues)
            try:
                if options.overflow == "split" and options.train_on != "last":
                    parts = yield from truncator.split(
                        rows.conversation(row), tokens, options.train_on != "all"
                    )
                else:
                    parts = [(yield from truncator.trim(rows.conversation(row), tokens))]
            except Unusable as unusable:
                return single._replace(reason=str(unusable))
        return single._replace(
            examples=[(part.ids, part.labels(options.train_on)) for part in parts],
            notes=reduce(or_, (part.notes for part in parts), tokens.notes),
        )
