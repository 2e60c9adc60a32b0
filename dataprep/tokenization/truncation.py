"""Make a row fit: leave out its oldest exchanges and then cut it, or split it into several rows.

Cuts are made in tokens, so the length is exact, and all that stays keeps its ids.
"""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import TypeVar

import numpy as np

from dataprep.core.codes import Note
from dataprep.core.conversation import TEXT_ROLE, Conversation, Message, is_trained
from dataprep.core.ragged import Ints, Mask
from dataprep.tokenization.masking import Span
from dataprep.tokenization.reference import Tokens
from dataprep.tokenization.templates import UnusableRow

# A tool result that is shortened to spare an answer keeps this many tokens.
_MIN_RESULT_TOKENS = 16
# Data in Hermes's style has its calls in the answers' text, and their schema in the system message.
_WRITTEN_CALL = re.compile(r"</(tool_call|function_?call)s?>|<functioncall>\s*\{|\[TOOL_CALLS]")
_WRITTEN_SCHEMA = re.compile(r"""["'](parameters|input_schema)["']\s*:\s*[{\[]""")

T = TypeVar("T")
# A generator that yields each shorter conversation that it wants to try, and is sent its tokens.
# This lets many rows share one call of an engine, which costs a millisecond however small it is.
TrimSearch = Generator[Conversation, Tokens, T]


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
                raise UnusableRow(
                    "no-room",
                    f"{what} leave no room for an answer in --max-len",
                    "Raise --max-len.",
                )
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


class Truncator:
    """Shortens causal rows to `max_len`, by --overflow trim or split."""

    def __init__(self, cutter: Cutter) -> None:
        self._cutter, self._max_len, self._mid_char = cutter, cutter.max_len, cutter.starts_mid_char
        # How many tokens `split` has cut from parts that were too long even alone.
        self.cut_tokens = 0

    def trim(self, conversation: Conversation, tokens: Tokens) -> TrimSearch[Tokens]:
        system, exchanges = _exchanges(conversation.messages)
        answered = len(system) + sum(map(len, exchanges)) == len(conversation.messages)
        if len(exchanges) == 1 and answered:
            return self._cutter.cut(tokens, conversation.messages)
        window, end = _Windows(conversation, system, exchanges, self._max_len), len(exchanges)
        guess = _guess_what_fits(tokens, len(system), exchanges, self._max_len)
        first = yield from window.earliest_start(end, end - 1, guess)
        tokens = yield from window.encode(first, end)
        tokens = tokens._replace(notes=tokens.notes | Note.TURNS_DROPPED)
        return self._cutter.cut(tokens, window.messages(first, end))

    def split(
        self, conversation: Conversation, tokens: Tokens, with_context: bool
    ) -> TrimSearch[list[Tokens]]:
        """Rows that train each answer once, each with as much of what came before as fits."""
        if conversation.messages[0]["role"] == TEXT_ROLE:
            return self._split_text(tokens)
        system, exchanges = _exchanges(conversation.messages)
        if len(exchanges) == 1:
            return [(yield from self.trim(conversation, tokens))]
        window = _Windows(conversation, system, exchanges, self._max_len)
        parts, done = [], 0
        left_out = set(range(len(system), len(conversation.messages)))
        while done < len(exchanges):
            if not any(map(is_trained, exchanges[done])):
                done += 1
                continue
            end = yield from window.latest_end(done)
            start = (yield from window.earliest_start(end, done)) if with_context else done
            part = yield from window.encode(start, end)
            window.forget()
            first_new = len(system) + sum(map(len, exchanges[start:done]))
            part = part._replace(answers=[a for a in part.answers if a.message >= first_new])
            messages = window.messages(start, end)
            uncut, part = len(part.ids), self._cutter.cut(part, messages)
            self.cut_tokens += uncut - len(part.ids)
            first = len(system) + sum(map(len, exchanges[:start]))
            left_out -= set(range(first, first + len(messages) - len(system)))
            parts.append(part._replace(notes=part.notes | Note.SPLIT))
            done = end
        if left_out:  # what teaches nothing, and found no room as context
            parts[0] = parts[0]._replace(notes=parts[0].notes | Note.TURNS_DROPPED)
        return parts

    def _split_text(self, tokens: Tokens) -> list[Tokens]:
        """Split plain text. Each part repeats one character, since its first token gets no loss."""
        ids, parts, done = tokens.ids, [], tokens.answers[0].start
        prefix, context = ids[:done], done
        while done < len(ids):
            furthest = min(context + self._max_len - len(prefix), len(ids))
            end = char_start(ids, furthest, self._mid_char)
            if end <= done:
                raise UnusableRow(
                    "no-room", "--max-len leaves no room for a character", "Raise --max-len."
                )
            part = np.concatenate([prefix, ids[context:end]])
            span = Span(len(part) - (end - done), len(part), len(part))
            parts.append(Tokens(part, [], [span], [], tokens.notes | Note.SPLIT))
            done, context = end, char_start(ids, end - 1, self._mid_char)
        return parts


def _exchanges(messages: list[Message]) -> tuple[list[Message], list[list[Message]]]:
    """Split a dialog into its opening system messages and its exchanges, each a user's turn with
    its replies. What follows the last trained answer teaches nothing, and is left out."""
    roles = roles_of(messages)
    if roles == [TEXT_ROLE]:
        return [], [messages]
    start = next(index for index, role in enumerate(roles) if role != "system")
    stop = _last_needed(messages) + 1
    edges, asked, answered = [start], False, False
    for index in range(start, stop):
        # A user may speak while a tool runs, and its result must stay with the call.
        if roles[index] == "user" and answered and roles[index + 1] != "tool":
            edges.append(index)
            answered = False
        asked |= roles[index] == "user"
        answered |= asked and roles[index] == "assistant"
    return messages[:start], [messages[a:b] for a, b in pairwise([*edges, stop])]


def _guess_what_fits(
    tokens: Tokens, first: int, exchanges: list[list[Message]], max_len: int
) -> int:
    """How many of the last exchanges, by their tokens in the whole. `first` is the index of the
    first one's first message."""
    spans = sorted([*tokens.prompts, *tokens.answers, *tokens.context])
    starts = {span.message: span.start for span in reversed(spans)}
    openers = list(accumulate(map(len, exchanges[:-1]), initial=first))
    earliest = len(tokens.ids) - max_len + starts.get(first, 0)
    return sum(starts.get(message, 0) >= earliest for message in openers)


def _last_needed(messages: list[Message]) -> int:
    """The index of the last trained answer or, if that is a call, of its last result."""
    last = max(index for index, message in enumerate(messages) if is_trained(message))
    while roles_of(messages[last + 1 : last + 2]) == ["tool"]:
        last += 1
    return last


class _Windows:
    """Encodes ranges of a dialog's exchanges. Each is rendered anew, not cut from the whole, since
    a template may fold the system message into the first exchange."""

    def __init__(
        self,
        conversation: Conversation,
        system: list[Message],
        exchanges: list[list[Message]],
        max_len: int,
    ) -> None:
        self._conversation, self._system, self._exchanges = conversation, system, exchanges
        self._max_len = max_len
        self._encoded: dict[tuple[int, int], Tokens] = {}

    def messages(self, start: int, end: int) -> list[Message]:
        messages = list(chain(self._system, *self._exchanges[start:end]))
        return messages[: _last_needed(messages) + 1]

    def encode(self, start: int, end: int) -> TrimSearch[Tokens]:
        if (start, end) not in self._encoded:
            messages = self.messages(start, end)
            self._encoded[start, end] = yield self._conversation._replace(messages=messages)
        return self._encoded[start, end]

    def forget(self) -> None:
        self._encoded.clear()

    def _most_that_fit(
        self, least: int, most: int, window: Callable[[int], tuple[int, int]], guess: int = 0
    ) -> TrimSearch[int]:
        """The most exchanges that fit. Steps from the guess double, and the last is then bisected,
        so that a very long dialog is never rendered whole again."""

        def fits(count: int) -> TrimSearch[bool]:
            return len((yield from self.encode(*window(count))).ids) <= self._max_len

        high, step = max(min(guess, most), least + 1), 1
        while high <= most and (yield from fits(high)):
            least, high, step = high, high + step, step * 2
        high = min(high, most + 1)
        if step == 1 and high - least > 2 and (yield from fits(high - 1)):
            return high - 1  # a guess that is too high is mostly so by one
        while high - least > 1:
            middle = (least + 1 + high) // 2
            least, high = (middle, high) if (yield from fits(middle)) else (least, middle)
        return least

    def earliest_start(self, end: int, latest: int, guess: int = 0) -> TrimSearch[int]:
        """The first exchange from which the range up to `end` fits, or else `latest`."""
        count = yield from self._most_that_fit(end - latest, end, lambda n: (end - n, end), guess)
        return end - count

    def latest_end(self, start: int) -> TrimSearch[int]:
        """The end of the longest range from `start` that fits. It holds at least one exchange."""
        left = len(self._exchanges) - start
        return start + (yield from self._most_that_fit(1, left, lambda n: (start, start + n)))
