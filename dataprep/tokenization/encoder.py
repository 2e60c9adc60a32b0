"""What the causal and the seq2seq encoder share: the overflow policy, the fallback from the fast
path to the reference, and putting a chunk's result together."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dataprep.core.arrays import Strings, as_binary, as_ids
from dataprep.core.codes import IGNORED_LABEL, Note, Outcome
from dataprep.core.ragged import Example, Ints, Mask, Ragged
from dataprep.core.reasons import TOKENIZING, Reason
from dataprep.core.rows import Rows
from dataprep.errors import DataprepError
from dataprep.tokenization import slow_lane
from dataprep.tokenization.fast.engines import REFERENCE_ENGINE, Engine
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.vocabulary import Vocabulary

ALL_CONTEXT = Reason(
    "nothing-to-learn",
    "nothing to learn: the data marks every answer as not to be trained",
    "If that is wrong, change the weights, or add --ignore-column for them.",
    step=TOKENIZING,
)
_TOO_LONG = Reason.of_step(
    TOKENIZING, "too-long", "over the length limit", "Raise --max-len, or use --overflow trim."
)
_SAMPLE_ROWS, _SAMPLE_TOKENS = 12, 4096
# The reference needs 100 bytes of memory a token, so a longer row is sampled as a last resort.
_SAMPLE_MAX_TOKENS, _LAST_RESORT_TOKENS = 8192, 65536
_SHORT_TEXT_BYTES = 192
_SHORTENED = Note.TURNS_DROPPED | Note.PROMPT_CUT | Note.ANSWER_CUT


class FastPathMismatch(Exception):
    """The fast path gave something other than the reference."""


def check_same(fast: Ints, reference: Ints) -> None:
    if not np.array_equal(fast, reference):
        raise FastPathMismatch


@dataclass
class EncodedRows:
    """One chunk as tokens. An input row may give several examples, or none."""

    # For each example: the row that it came from, its ids and its labels.
    input_rows: Ints
    input_ids: Ragged
    labels: Ragged
    # For each input row, with lengths taken before truncation.
    outcomes: Ints
    notes: Ints
    lengths: Ints
    answer_lengths: Ints
    unknown_tokens: Ints
    reasons: dict[int, Reason]
    # The tokens that truncation took from each row that is stored.
    lost_tokens: Ints
    # Why each of these rows took the slow lane.
    slow_rows: dict[int, str] = field(default_factory=dict)
    # Whether the fast path failed its check, so that the reference encoded the whole chunk.
    redone: bool = False
    engine: str = REFERENCE_ENGINE
    warnings: list[str] = field(default_factory=list)

    def trained_tokens(self) -> Ints:
        """For each input row, over all its examples."""
        is_trained = self.labels.values != IGNORED_LABEL
        by_example = np.add.reduceat(is_trained, self.labels.offsets[:-1], dtype=np.int32)
        return np.bincount(self.input_rows, by_example, len(self.outcomes)).astype(np.int32)

    def trained_in(self, chosen: Mask) -> int:
        """The sum of `trained_tokens` over some input rows."""
        labels = self.labels.take(np.flatnonzero(chosen[self.input_rows]))
        return int(np.count_nonzero(labels.values != IGNORED_LABEL))

    def mixed(self, rows: Rows, copies: Ints) -> "EncodedRows":
        """With each row's examples as often as `copies` says. A row with no copy has been dropped
        from `rows`, and is then as if it had never been tokenized."""
        is_kept = copies > 0
        chosen = np.repeat(np.arange(len(self.input_rows)), copies[self.input_rows])
        return replace(
            self,
            input_rows=self.input_rows[chosen],
            input_ids=self.input_ids.take(chosen),
            labels=self.labels.take(chosen),
            outcomes=np.where(is_kept, self.outcomes, np.int8(Outcome.DROPPED)),
            notes=self.notes * is_kept | rows.notes,
            lengths=self.lengths * is_kept,
            answer_lengths=self.answer_lengths * is_kept,
            unknown_tokens=self.unknown_tokens * copies,
            reasons=rows.reasons | self.reasons,
            lost_tokens=self.lost_tokens * is_kept,
            slow_rows={row: cause for row, cause in self.slow_rows.items() if is_kept[row]},
        )


@dataclass
class BulkResult:
    """The fast path's ids and labels for each row. Only those of the `done` rows are stored."""

    input_ids: Ragged
    labels: Ragged
    done: Mask
    answer_lengths: Ints
    notes: Ints | int = 0

    @classmethod
    def empty(cls, count: int) -> "BulkResult":
        nothing = Ragged.from_lengths(np.empty(0, np.int32), np.zeros(count, np.int64))
        return cls(nothing, nothing, np.zeros(count, bool), np.zeros(count, np.int64))


class RowResult(NamedTuple):
    """A row that was cut, dropped or left to the reference. With no examples, it is dropped."""

    examples: list[Example]
    length: int = 0
    answer_length: int = 0
    notes: int = 0
    reason: Reason | None = None
    # For a row that was split, the tokens that were cut from its parts.
    cut_tokens: int = 0


class Encoder(ABC):
    """Turns a chunk's conversations into ids and labels. `engine` is None without a fast path."""

    engine: Engine | None = None

    def __init__(self, spec: TokenizationSpec) -> None:
        self.spec = spec
        self.vocabulary = Vocabulary(spec.tokenizer_file)
        self.warnings: list[str] = []

    @abstractmethod
    def _encode(
        self, rows: Rows, wanted: Mask, fast: bool
    ) -> tuple[BulkResult, dict[int, RowResult], dict[int, str]]:
        """Returns the rows done in bulk, the other wanted rows, and with `fast` the reason of each
        that took the slow lane. Raises `FastPathMismatch` if a sample of the fast path's rows
        differs from the reference."""

    def encode(self, rows: Rows) -> EncodedRows:
        """Encode all rows but the rejected and the dropped ones."""
        wanted, redone = rows.is_live, False
        rows = rows.without_dropped_messages()  # the fast path tokenizes every text that it gets
        try:
            bulk, results, slow = self._encode(rows, wanted, fast=self.engine is not None)
        except FastPathMismatch:
            redone = True
            bulk, results, slow = self._encode(rows, wanted, fast=False)
        if redone or self.engine is None:
            unused = slow_lane.NO_ENGINE if self.spec.use_fast_path else slow_lane.ASKED_FOR
            cause = slow_lane.FAILED_CHECK if redone else unused
            slow = dict.fromkeys(np.flatnonzero(wanted).tolist(), cause)
        encoded = self._assemble(rows, bulk, results)
        engine = self.engine.name if self.engine else REFERENCE_ENGINE
        return replace(
            encoded, slow_rows=slow, redone=redone, engine=engine, warnings=self.warnings
        )

    def run_engine(self, texts: Strings) -> tuple[Ragged, Mask]:
        """The engine's ids for each text, and which of them can be trusted."""
        # A text has a fixed cost in an engine. Where that weighs most, the texts often repeat.
        if len(texts.data) < _SHORT_TEXT_BYTES * len(texts):
            coded = texts.array.dictionary_encode()
            if 2 * len(coded.dictionary) < len(texts):
                ids, trusted = self.run_engine(Strings(coded.dictionary))
                return as_ids(as_binary(ids).take(coded.indices)), trusted[coded.indices.to_numpy()]
        assert self.engine is not None
        try:
            ids, trusted = self.engine.encode(texts)
        except Exception as error:  # the reference then encodes the chunk
            raise FastPathMismatch from error
        # NFC changes a text's length, and differs between versions of Unicode.
        if self.vocabulary.applies_nfc:
            composed = map(partial(unicodedata.is_normalized, "NFC"), texts.decoded)
            trusted &= np.fromiter(composed, bool, len(texts))
        return ids, trusted

    def _drop_reason(self, rows: Rows, row: int, excess: str) -> Reason | None:
        """Apply --overflow to a long row: the reason to drop it, or None to shorten it."""
        policy = self.spec.options.overflow
        if policy == "error":
            raise DataprepError(
                f"{rows.place(row)}: {excess}. Raise the limit, or use --overflow trim or drop."
            )
        return _TOO_LONG if policy == "drop" else None

    @staticmethod
    def _sample(trusted: Mask, lengths: Ints, wished: Sequence[int] = ()) -> list[int]:
        """Rows to compare with the reference: evenly spaced ones, and the `wished` ones."""
        is_short = trusted & (lengths <= _SAMPLE_MAX_TOKENS)
        if not len(rows := np.flatnonzero(is_short)):
            return list(np.flatnonzero(trusted & (lengths <= _LAST_RESORT_TOKENS))[:1].tolist())
        # A chunk of long rows has few, and twelve would be much of it.
        count = min(_SAMPLE_ROWS, len(rows), 2 + int(_SAMPLE_TOKENS / (lengths[rows].mean() + 1)))
        picks = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
        return sorted({*picks.tolist(), *(row for row in wished if is_short[row])})

    def _assemble(self, rows: Rows, bulk: BulkResult, results: dict[int, RowResult]) -> EncodedRows:
        done = bulk.done
        counts = done.astype(np.int64)
        outcomes = np.where(done, Outcome.KEPT, Outcome.REJECTED).astype(np.int8)
        notes = (rows.notes | bulk.notes * done).astype(np.int32)
        lengths, answer_lengths = bulk.input_ids.lengths * done, bulk.answer_lengths * done
        outcomes[list(rows.dropped)] = Outcome.DROPPED
        reasons = rows.reasons
        for row, result in results.items():
            counts[row], notes[row] = len(result.examples), notes[row] | result.notes
            lengths[row], answer_lengths[row] = result.length, result.answer_length
            outcomes[row] = Outcome.TRUNCATED if result.notes & _SHORTENED else Outcome.KEPT
            if result.reason:
                outcomes[row], reasons[row] = Outcome.DROPPED, result.reason
        input_rows = np.repeat(np.arange(len(rows)), counts)
        examples = {row: result.examples for row, result in results.items()}
        input_ids = _splice(bulk.input_ids, done, examples, side=0)
        labels = _splice(bulk.labels, done, examples, side=1)
        unknown = np.zeros(len(rows), np.int64)
        if (unk := self.spec.facts.unk_id) is not None:
            for sequence in self.spec.task.sequences(input_ids, labels):
                np.add.at(unknown, input_rows, sequence.occurrences(unk))
        by_row = outcomes, notes, lengths, answer_lengths, unknown
        lost = np.zeros(len(rows), np.int64)
        lost[list(results)] = list(map(self._lost_tokens, results.values()))
        return EncodedRows(input_rows, input_ids, labels, *by_row, reasons, lost)

    def _lost_tokens(self, result: RowResult) -> int:
        if not result.examples or not result.notes & _SHORTENED:
            return 0
        if result.notes & Note.SPLIT:
            return result.cut_tokens
        [(ids, labels)] = result.examples
        tokens = self.spec.task.tokens
        return int(tokens(result.length, result.answer_length) - tokens(len(ids), len(labels)))


def _splice(base: Ragged, done: Mask, examples: dict[int, list[Example]], side: int) -> Ragged:
    """`base`, with each row that isn't `done` replaced by the ids (side 0) or the labels (side 1)
    of its examples, if it has any."""
    if done.all():
        return base
    parts: list[Ints] = []
    lengths: list[Ints | list[int]] = []
    base_lengths, start = base.lengths, 0
    differs = ~done & (base_lengths > 0)
    differs[list(examples)] = True
    for row in [*np.flatnonzero(differs).tolist(), len(done)]:
        others = [example[side] for example in examples.get(row, [])]
        parts += [base.values[base.offsets[start] : base.offsets[row]], *others]
        lengths += [base_lengths[start:row][done[start:row]], *([len(other)] for other in others)]
        start = row + 1
    return Ragged.from_lengths(np.concatenate(parts, dtype=np.int32), np.concatenate(lengths))
