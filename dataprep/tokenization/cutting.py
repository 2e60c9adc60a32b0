"""Cut tokens out of a row: the middle of its prompts and tool results, then its answer's tail.

Cuts are made in tokens, so the length is exact and all that stays keeps its ids.
"""

import re
from dataclasses import dataclass

import numpy as np

from dataprep.core.codes import Note
from dataprep.core.conversation import Message
from dataprep.core.ragged import Ints, Mask
from dataprep.tokenization.masking import Span
from dataprep.tokenization.reference import Tokens
from dataprep.tokenization.templates import UnusableRow

# A tool result that is shortened to spare an answer keeps this many tokens.
_MIN_RESULT_TOKENS = 16
# Data in Hermes's style has its calls in the answers' text, and their schema in the system message.
_WRITTEN_CALL = re.compile(r"</(tool_call|function_?call)s?>|<functioncall>\s*\{|\[TOOL_CALLS]")
_WRITTEN_SCHEMA = re.compile(r"""["'](parameters|input_schema)["']\s*:\s*[{\[]""")


def roles_of(messages: list[Message]) -> list[str]:
    """A user message that is a tool's result counts as the tool's."""
    is_result = (
        m["role"] == "user" and m["content"].startswith("<tool_response>") for m in messages
    )
    return ["tool" if result else m["role"] for m, result in zip(messages, is_result, strict=True)]


def char_start(ids: Ints, at: int, starts_mid_char: Mask, step: int = -1) -> int:
    """The nearest place from `at`, in the direction of `step`, that splits no character."""
    while 0 < at < len(ids) and starts_mid_char[ids[at]]:
        at += step
    return at


def middle_cut(
    ids: Ints, start: int, stop: int, keep: int, starts_mid_char: Mask
) -> tuple[int, int]:
    """The range to remove from [start, stop) to leave `keep` tokens, or a few fewer. A character
    stays at each end, since the token there may be shared with the template."""
    head = char_start(ids, start + (keep + 1) // 2, starts_mid_char)
    head = max(head, char_start(ids, start + 1, starts_mid_char, 1))
    tail = char_start(ids, min(stop - (keep - (head - start)), stop), starts_mid_char, 1)
    tail = min(tail, char_start(ids, stop - 1, starts_mid_char))
    return (head, tail) if head < tail else (start, start)


@dataclass(frozen=True)
class Cutter:
    """Cuts rows to `max_len` tokens."""

    max_len: int
    starts_mid_char: Mask
    # How many tokens the template has the model write before an answer's text, such as a channel.
    header_tokens: int
    trains_only_last: bool

    def cut(self, tokens: Tokens, messages: list[Message]) -> Tokens:
        """Tool calls and their schema stay whole."""
        if len(tokens.ids) <= self.max_len:
            return tokens
        roles = roles_of(messages)
        steps = [i for i, message in enumerate(messages) if _is_call(message) or roles[i] == "tool"]
        tokens = self._with_cuttable_prompts(tokens, messages)
        # Prompts keep a quarter of the row, unless that leaves no room for an answer.
        floor = self.max_len // 4
        while True:
            shorter = self._cut_middles(tokens, tokens.prompts, floor)
            results = [span for span in shorter.prompts if roles[span.message] == "tool"]
            shorter = self._cut_middles(shorter, results, _MIN_RESULT_TOKENS * len(results))
            if len(shorter.ids) <= self.max_len:
                return shorter
            if cut := self._cut_answer(shorter, max(steps, default=-1)):
                return cut
            if not floor:
                what = "its turns with tool calls" if steps else "the template and tools"
                raise UnusableRow(f"{what} leave no room for an answer in --max-len")
            floor //= 2

    def _with_cuttable_prompts(self, tokens: Tokens, messages: list[Message]) -> Tokens:
        """The prompts become all that may lose its middle, which includes untrained answers."""
        last = max(span.message for span in tokens.answers)
        answers = [a for a in tokens.answers if a.message == last or not self.trains_only_last]
        untrained = [*tokens.context, *(span for span in tokens.answers if span not in answers)]
        prompts = [span for span in tokens.prompts if not _holds_schema(messages[span.message])]
        for span in (span for span in untrained if _is_only_text(messages[span.message])):
            prompts.append(span._replace(start=min(span.start + self.header_tokens, span.stop)))
        return tokens._replace(prompts=prompts, answers=answers)

    def _cut_middles(self, tokens: Tokens, spans: list[Span], floor: int) -> Tokens:
        """Cut the longest spans to one length, so that a short system message stays whole.
        Together the spans keep at least `floor` tokens."""
        sizes = [span.stop - span.start for span in spans]
        budget = max(sum(sizes) - (len(tokens.ids) - self.max_len), floor)
        keep = np.ones(len(tokens.ids), bool)
        for rank, (size, span) in enumerate(sorted(zip(sizes, spans, strict=True))):
            share = max(budget, 0) // (len(sizes) - rank)
            if size > share:
                head, tail = middle_cut(
                    tokens.ids, span.start, span.stop, share, self.starts_mid_char
                )
                keep[head:tail] = False
                size -= tail - head
            budget -= size
        if keep.all():
            return tokens
        place = np.r_[0, np.cumsum(keep)]
        prompts, answers, context = (
            [Span(int(place[a]), int(place[b]), int(place[c]), index) for a, b, c, index in group]
            for group in (tokens.prompts, tokens.answers, tokens.context)
        )
        return Tokens(tokens.ids[keep], prompts, answers, context, tokens.notes | Note.PROMPT_CUT)

    def _cut_answer(self, tokens: Tokens, last_step: int) -> Tokens | None:
        """End the row inside an answer, with no end token, or after a whole earlier one. That
        answer must follow `last_step`, the last message that is a tool call or a result."""
        for index in reversed(range(len(tokens.answers))):
            start, stop, end, message = answer = tokens.answers[index]
            if message <= last_step:
                break
            if index == len(tokens.answers) - 1 or end > self.max_len:
                end = char_start(tokens.ids, min(self.max_len, stop - 1), self.starts_mid_char)
                answer = Span(start, end, end, message)
            if end > max(start + self.header_tokens, 1):
                prompts = [span for span in tokens.prompts if span.stop <= end]
                answers, notes = [*tokens.answers[:index], answer], tokens.notes | Note.ANSWER_CUT
                return Tokens(tokens.ids[:end], prompts, answers, tokens.context, notes)
        return None


def _is_call(message: Message) -> bool:
    is_written = message["role"] == "assistant" and _WRITTEN_CALL.search(message["content"])
    return "tool_calls" in message or bool(is_written)


def _is_only_text(answer: Message) -> bool:
    thinks = "reasoning_content" in answer or "</think>" in answer["content"]
    return not thinks and not _is_call(answer)


def _holds_schema(message: Message) -> bool:
    return message["role"] == "system" and bool(_WRITTEN_SCHEMA.search(message["content"]))
