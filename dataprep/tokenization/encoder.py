"""What both encoders share: the overflow policy, and the check of the fast path."""

import unicodedata
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataprep.core.arrays import Strings
from dataprep.core.codes import Note, Outcome
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.rows import Rows
from dataprep.errors import DataprepError
from dataprep.tokenization.fast.engines import REFERENCE, Engine
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.vocabulary import Vocabulary

SAMPLE_ROWS = 12
# The reference takes 100 bytes a token, so a giant row is checked only if it is all there is.
_SAMPLE_MAX_TOKENS = 8192
_SHORTENED = Note.TURNS_DROPPED | Note.PROMPT_CUT | Note.ANSWER_CUT


class Disagreement(Exception):
    """The fast path gave something other than the reference."""


@dataclass
class EncodedRows:
    """One chunk as tokens. `owners`, `input_ids` and `labels` have an entry for each example;
    the other arrays one for each input row, with lengths taken before truncation."""

    owners: Ints
    input_ids: Ragged
    labels: Ragged
    outcomes: Ints
    notes: Ints
    lengths: Ints
    answer_lengths: Ints
    unknown_tokens: Ints
    reasons: dict[int, str]
    reference_rows: int = 0
    redone: bool = False


@dataclass
class Draft:
    """A chunk with a row for each input row, of which the `done` ones are stored as they are."""

    input_ids: Ragged
    labels: Ragged
    done: Mask
    answer_lengths: Ints

    @classmethod
    def empty(cls, count: int) -> "Draft":
        nothing = Ragged.from_lengths(np.empty(0, np.int32), np.zeros(count, np.int64))
        return cls(nothing, nothing, np.zeros(count, bool), np.zeros(count, np.int64))


class Single(NamedTuple):
    """A row that was encoded on its own. With no examples, it is dropped for `reason`."""

    examples: list[tuple[Ints, Ints]]
    length: int = 0
    answer_length: int = 0
    notes: int = 0
    reason: str = ""


class Encoder(ABC):
    engine: Engine | None = None

    def __init__(self, spec: TokenizationSpec) -> None:
        self.spec = spec
        self.vocabulary = Vocabulary(spec.tokenizer_file)
        self.warnings: list[str] = []

    @property
    def engine_name(self) -> str:
        return self.engine.name if self.engine else REFERENCE

    @abstractmethod
    def _encode(self, rows: Rows, wanted: Mask, fast: bool) -> tuple[Draft, dict[int, Single], int]:
        """The wanted rows in bulk or singly, and how many took the reference.
        Raises `Disagreement` if a sample of the fast path's rows differs from the reference."""

    def encode(self, rows: Rows) -> EncodedRows:
        """Encode all rows but the rejected and the dropped ones."""
        wanted = np.ones(len(rows), bool)
        wanted[[*rows.rejected, *rows.dropped]] = False
        redone = False
        try:
            draft, singles, slow = self._encode(rows, wanted, fast=self.engine is not None)
        except Disagreement:
            redone = True
            draft, singles, slow = self._encode(rows, wanted, fast=False)
        singles |= {row: Single([], reason=reason) for row, reason in rows.dropped.items()}
        encoded = self._assemble(rows, draft, singles)
        encoded.reference_rows, encoded.redone = slow, redone
        return encoded

    def run_engine(self, texts: Strings) -> tuple[Ragged, Mask]:
        assert self.engine is not None
        try:
            ids, sure = self.engine.encode(texts)
        except Exception as error:  # whatever an engine can't do, the reference can
            raise Disagreement from error
        if self.vocabulary.composes:  # which changes lengths, and differs by Unicode's version
            composed = (unicodedata.is_normalized("NFC", text) for text in texts.decoded)
            sure &= np.fromiter(composed, bool, len(texts))
        return ids, sure

    def _overflow(self, rows: Rows, row: int, excess: str) -> str | None:
        """Apply --overflow to a long row: the reason to drop it, or None to shorten it."""
        policy = self.spec.options.overflow
        if policy == "error":
            raise DataprepError(
                f"{rows.place(row)}: {excess}. Raise the limit, or use --overflow trim or drop."
            )
        return "over the length limit" if policy == "drop" else None

    @staticmethod
    def _sample(sure: Mask, lengths: Ints) -> list[int]:
        rows = np.flatnonzero(sure & (lengths <= _SAMPLE_MAX_TOKENS))
        rows = rows if len(rows) else np.flatnonzero(sure)[:1]
        picks = np.linspace(0, len(rows) - 1, min(SAMPLE_ROWS, len(rows))).astype(int)
        return [int(row) for row in rows[picks]]

    def _assemble(self, rows: Rows, draft: Draft, singles: dict[int, Single]) -> EncodedRows:
        done = draft.done
        counts = done.astype(np.int64)
        outcomes = np.where(done, Outcome.KEPT, Outcome.REJECTED).astype(np.int8)
        notes = rows.notes.copy()
        lengths, answer_lengths = draft.input_ids.lengths * done, draft.answer_lengths * done
        reasons = {row: rejection.reason for row, rejection in rows.rejected.items()}
        for row, single in singles.items():
            counts[row], notes[row] = len(single.examples), notes[row] | single.notes
            lengths[row], answer_lengths[row] = single.length, single.answer_length
            outcomes[row] = Outcome.TRUNCATED if single.notes & _SHORTENED else Outcome.KEPT
            if not single.examples:
                outcomes[row], reasons[row] = Outcome.DROPPED, single.reason
        owners = np.repeat(np.arange(len(rows)), counts)
        input_ids, labels = (
            _splice(base, done, {row: [e[side] for e in s.examples] for row, s in singles.items()})
            for side, base in enumerate((draft.input_ids, draft.labels))
        )
        unknown = np.zeros(len(rows), np.int64)
        if (unk := self.spec.facts.unk_id) is not None:
            is_seq2seq = self.spec.options.task == "seq2seq"
            np.add.at(
                unknown, owners, input_ids.occurrences(unk) + is_seq2seq * labels.occurrences(unk)
            )
        return EncodedRows(
            owners, input_ids, labels, outcomes, notes, lengths, answer_lengths, unknown, reasons
        )


def _splice(base: Ragged, done: Mask, instead: dict[int, list[Ints]]) -> Ragged:
    """The done rows of `base`, with any number of rows in the place of each of the others."""
    if done.all():
        return base
    parts: list[Ints] = []
    lengths: list[Ints | list[int]] = []
    own_lengths, start = base.lengths, 0
    for row in [*np.flatnonzero(~done).tolist(), len(done)]:
        others = instead.get(row, [])
        parts += [base.values[base.offsets[start] : base.offsets[row]], *others]
        lengths += [own_lengths[start:row], *([len(other)] for other in others)]
        start = row + 1
    return Ragged.from_lengths(np.concatenate(parts, dtype=np.int32), np.concatenate(lengths))
