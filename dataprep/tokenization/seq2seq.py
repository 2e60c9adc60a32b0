"""Encode pairs for an encoder-decoder model: exactly `tokenizer(source, text_target=target)`."""

import re
from functools import partial

import numpy as np

from dataprep.core.arrays import Strings, surround
from dataprep.core.codes import Note
from dataprep.core.conversation import Message, is_context
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.core.reasons import TOKENIZING, Reason
from dataprep.core.rows import Roles, Rows, TextFormat, Turns
from dataprep.errors import DataprepError
from dataprep.tokenization import slow_lane
from dataprep.tokenization.encoder import (
    ALL_CONTEXT,
    BulkResult,
    EncodedRows,
    Encoder,
    RowResult,
    check_same,
)
from dataprep.tokenization.fast.engines import choose_engine
from dataprep.tokenization.reference import OTHER_TOKENIZER
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.special_tokens import SpecialTokenGuard
from dataprep.tokenization.truncation import char_start, middle_cut

_BATCH_ROWS = 256
_reason = partial(Reason, step=TOKENIZING)
_NOT_A_PAIR = _reason(
    "not-a-pair", "seq2seq needs a source before the target", "Use a causal model for these rows."
)
_NO_TOKENS = _reason(
    "no-tokens", "the tokenizer leaves nothing of its source or target", OTHER_TOKENIZER
)
_NO_ROOM = _reason(
    "no-room", "the length limit leaves no room for a whole character", "Raise --max-len."
)
_TARGET_IS_CONTEXT = ALL_CONTEXT._replace(
    text="nothing to learn: the data marks the target as not to be trained"
)


def _wrapped(ids: Ragged, wrap: list[list[int]]) -> Ragged:
    """Each row between the tokenizer's own special tokens."""
    return surround(ids, *(np.array(side, np.int32).tobytes() for side in wrap))


def _pairs(turns: Turns) -> tuple[Strings, Strings]:
    """A dialog's target is its last answer, and its source all the messages before."""
    sources: dict[Roles, TextFormat] = {}
    targets: dict[Roles, TextFormat] = {}
    for roles in turns.rows_by_roles:
        last = max((i for i, role in enumerate(roles) if role == "assistant"), default=0)
        targets[roles] = [last]
        if last:
            sources[roles] = [piece for index in range(last) for piece in ("\n", index)][1:]
    return turns.formatted(sources), turns.formatted(targets)


def _fault(messages: list[Message]) -> Reason | None:
    if any("tool_calls" in message for message in messages):
        return _NOT_A_PAIR._replace(text="seq2seq has no place for a tool call")
    answers = [message for message in messages if message["role"] == "assistant"]
    if answers and is_context(answers[-1]):
        return _TARGET_IS_CONTEXT
    return None


class Seq2SeqEncoder(Encoder):
    """Tokenizes sources and targets apart, and cuts each to its own limit."""

    def __init__(self, spec: TokenizationSpec) -> None:
        super().__init__(spec)
        self._guard = SpecialTokenGuard(self.vocabulary, protect=not spec.options.allow_special)
        self._before, _, self._after = (spec.options.prompt_format or "").partition("{prompt}")
        self._max_target_len = spec.options.max_target_len or spec.max_len
        # The tokens at each end of a source that are not the user's, and so are never cut.
        around = self._guard.encode([self._before, self._after])
        ends = zip(spec.facts.source_wrap, around, strict=True)
        self._fixed = [len(wrap) + len(ids) for wrap, (ids, _) in ends]
        for flag, limit, fixed in (
            ("--max-len", spec.max_len, sum(self._fixed)),
            ("--max-target-len", self._max_target_len, sum(map(len, spec.facts.target_wrap))),
        ):
            if limit < fixed + 2:
                raise DataprepError(
                    f"{flag} {limit} is too small: special tokens and the prompt format take "
                    f"{fixed}. Raise {flag} to well over {fixed}."
                )
        if spec.options.overflow == "split":
            self.warnings.append(
                "--overflow split is for causal models. A seq2seq row is one source and one "
                "target, so long ones were trimmed."
            )
        if spec.use_fast_path:
            self.engine = choose_engine(self.vocabulary)

    def encode(self, rows: Rows) -> EncodedRows:
        encoded = super().encode(rows)
        for row, (fields, tools, _) in rows.extras.items():
            if tools or any("reasoning_content" in message for message in fields):
                encoded.notes[row] |= Note.CONTENT_DISCARDED
        return encoded

    def _encode(
        self, rows: Rows, wanted: Mask, fast: bool
    ) -> tuple[BulkResult, dict[int, RowResult], dict[int, str]]:
        prompts, answers = map(self._without_own_wrap, _pairs(rows.turns))
        results = {
            row: RowResult([], reason=reason)
            for row in rows.extras
            if wanted[row] and (reason := _fault(rows.conversation(row).messages))
        }
        for row in np.flatnonzero(wanted & (prompts.byte_counts == 0)).tolist():
            results[row] = RowResult([], reason=_NOT_A_PAIR)
        slow = wanted.copy()
        slow[list(results)] = False
        bulk = BulkResult.empty(len(rows))
        if fast:
            bulk, trusted = self._in_bulk(prompts, answers, slow)
            slow &= ~trusted
            for row in np.flatnonzero(trusted & ~bulk.done).tolist():
                source, target = bulk.input_ids.row(row), bulk.labels.row(row)
                results[row] = self._apply_overflow(rows, row, source, target)
        left = np.flatnonzero(slow).tolist()
        for start in range(0, len(left), _BATCH_ROWS):
            batch = left[start : start + _BATCH_ROWS]
            pairs = [(prompts[row], answers[row]) for row in batch]
            sources, targets = self._by_reference(pairs)
            for index, row in enumerate(batch):
                result = self._apply_overflow(rows, row, sources.row(index), targets.row(index))
                spelled = Note.SPECIAL_TEXT if any(map(self._guard.finds, pairs[index])) else 0
                results[row] = result._replace(notes=result.notes | spelled)
        return bulk, results, dict.fromkeys(left, slow_lane.CHANGED_TEXT)

    def _without_own_wrap(self, texts: Strings) -> Strings:
        """Under --allow-special, take off the BOS and the EOS that the tokenizer adds again."""
        if not self.spec.options.allow_special:
            return texts
        spelled = self.vocabulary.tokenizer.id_to_token
        before, after = ([re.escape(spelled(i)) for i in s] for s in self.spec.facts.source_wrap)
        ends = [*(rf"^{token}\s*" for token in before), *(rf"\s*{token}$" for token in after)]
        return texts.without("|".join(ends)) if ends else texts

    def _by_reference(self, pairs: list[tuple[str, str]]) -> tuple[Ragged, Ragged]:
        hide, facts = self._guard.hide, self.spec.facts
        sources = self._guard.encode([self._before + hide(pair[0]) + self._after for pair in pairs])
        targets = self._guard.encode([hide(pair[1]) for pair in pairs])
        return (
            _wrapped(Ragged.of([ids for ids, _ in sources]), facts.source_wrap),
            _wrapped(Ragged.of([ids for ids, _ in targets]), facts.target_wrap),
        )

    def _in_bulk(self, prompts: Strings, answers: Strings, wanted: Mask) -> tuple[BulkResult, Mask]:
        facts, guarded = self.spec.facts, self._guard.spellings
        # In one call, since the two sides share most of their words.
        both = Strings.chained([prompts.surrounded(self._before, self._after), answers])
        ids, trusted = self.run_engine(both)
        sources, targets = map(ids.take, np.arange(len(both)).reshape(2, -1))
        trusted = (trusted & (ids.lengths > 0)).reshape(2, -1).all(axis=0) & wanted
        trusted &= ~(prompts.holds_any(guarded) | answers.holds_any(guarded))
        sources = _wrapped(sources, facts.source_wrap)
        targets = _wrapped(targets, facts.target_wrap)
        sample = self._sample(trusted, sources.lengths + targets.lengths)
        expected = self._by_reference([(prompts[row], answers[row]) for row in sample])
        for got, right in zip((sources, targets), expected, strict=True):
            for index, row in enumerate(sample):
                check_same(got.row(row), right.row(index))
        fits = (sources.lengths <= self.spec.max_len) & (targets.lengths <= self._max_target_len)
        return BulkResult(sources, targets, trusted & fits, targets.lengths), trusted

    def _apply_overflow(self, rows: Rows, row: int, source: Ints, target: Ints) -> RowResult:
        """A row's example, after --overflow has been applied to it."""
        facts, max_len, limit = self.spec.facts, self.spec.max_len, self._max_target_len
        result, notes = RowResult([], len(source), len(target)), 0
        before, after = facts.target_wrap
        if len(target) == len(before + after) or len(source) == sum(map(len, facts.source_wrap)):
            return result._replace(reason=_NO_TOKENS)
        if len(source) > max_len or len(target) > limit:
            excess = f"a target of {len(target):,} tokens, over --max-target-len {limit}"
            if len(source) > max_len:
                excess = f"{len(source):,} tokens, over --max-len {max_len}"
            if reason := self._drop_reason(rows, row, excess):
                return result._replace(reason=reason)
        starts_mid_char = self.vocabulary.starts_mid_char
        if len(source) > max_len:
            start, stop = self._fixed[0], len(source) - self._fixed[1]
            room = max_len - sum(self._fixed)
            head, tail = middle_cut(source, start, stop, room, starts_mid_char)
            source, notes = np.r_[source[:head], source[tail:]], Note.PROMPT_CUT
        end = len(target)
        if len(target) > limit:
            codes = np.array([id_ for id_ in after if id_ != facts.eos_id], np.int32)
            end = char_start(target, min(limit - len(codes), end - len(after) - 1), starts_mid_char)
            target, notes = np.r_[target[:end], codes], notes | Note.ANSWER_CUT
        if len(source) > max_len or end <= len(before):
            return result._replace(reason=_NO_ROOM)
        return result._replace(examples=[(source, target)], notes=notes)
