"""Make a row fit: oldest exchanges first, then the middle of the prompt, then the answer's tail.

Cuts are made in tokens, so the length is exact and all that stays keeps its ids.
"""

from collections.abc import Callable, Generator
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from dataprep.core.codes import Note
from dataprep.core.conversation import TEXT_ROLE, Conversation, Message
from dataprep.core.ragged import Ints, Mask
from dataprep.tokenization.masking import Span
from dataprep.tokenization.reference import Tokens
from dataprep.tokenization.templates import UnusableRow

T = TypeVar("T")
# A generator that yields each shorter conversation that it wants to try, and is sent its tokens.
# This lets many rows share one call of an engine, which costs a millisecond however small it is.
TrimSearch = Generator[Conversation, Tokens, T]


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


class Truncator:
    """Shortens causal rows to `max_len`, by --overflow trim or split."""

    def __init__(self, max_len: int, starts_mid_char: Mask) -> None:
        self._max_len, self._mid_char = max_len, starts_mid_char

    def trim(self, conversation: Conversation, tokens: Tokens) -> TrimSearch[Tokens]:
        system, exchanges = _exchanges(conversation.messages)
        answered = len(system) + sum(map(len, exchanges)) == len(conversation.messages)
        if len(exchanges) > 1 or not answered:
            window = _Windows(conversation, system, exchanges, self._max_len)
            first = yield from window.earliest_start(len(exchanges), len(exchanges) - 1)
            tokens = yield from window.encode(first, len(exchanges))
            tokens = tokens._replace(notes=tokens.notes | Note.TURNS_DROPPED)
        return self._cut(tokens)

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
        while done < len(exchanges):
            end = yield from window.latest_end(done)
            start = (yield from window.earliest_start(end, done)) if with_context else done
            part = yield from window.encode(start, end)
            window.forget()
            new = sum(m["role"] == "assistant" for m in chain(*exchanges[done:end]))
            part = self._cut(part._replace(answers=part.answers[-new:]))
            parts.append(part._replace(notes=part.notes | Note.SPLIT))
            done = end
        return parts

    def _split_text(self, tokens: Tokens) -> list[Tokens]:
        """Split plain text. Each part repeats one character, since its first token gets no loss."""
        ids, parts, done = tokens.ids, [], tokens.answers[0].start
        prefix, context = ids[:done], done
        while done < len(ids):
            furthest = min(context + self._max_len - len(prefix), len(ids))
            end = char_start(ids, furthest, self._mid_char)
            if end <= done:
                raise UnusableRow("--max-len leaves no room for a character")
            part = np.concatenate([prefix, ids[context:end]])
            span = Span(len(part) - (end - done), len(part), len(part))
            parts.append(Tokens(part, [], [span], tokens.notes | Note.SPLIT))
            done, context = end, char_start(ids, end - 1, self._mid_char)
        return parts

    def _cut(self, tokens: Tokens) -> Tokens:
        """Cut the middle of the prompts and then, if need be, the end of the answer."""
        if len(tokens.ids) <= self._max_len:
            return tokens
        # Prompts keep a quarter of the row, unless that leaves no room for an answer.
        floor = self._max_len // 4
        while True:
            shorter = self._cut_prompts(tokens, floor)
            if cut := shorter if len(shorter.ids) <= self._max_len else self._cut_answer(shorter):
                return cut
            if not floor:
                raise UnusableRow("the template and tools leave no room for an answer in --max-len")
            floor //= 2

    def _cut_prompts(self, tokens: Tokens, floor: int) -> Tokens:
        """Cut the longest prompts to one length, so that a short system message stays whole.
        Together the prompts keep at least `floor` tokens."""
        sizes = [span.stop - span.start for span in tokens.prompts]
        budget = max(sum(sizes) - (len(tokens.ids) - self._max_len), floor)
        keep = np.ones(len(tokens.ids), bool)
        for rank, (size, span) in enumerate(sorted(zip(sizes, tokens.prompts, strict=True))):
            share = max(budget, 0) // (len(sizes) - rank)
            if size > share:
                head, tail = middle_cut(tokens.ids, span.start, span.stop, share, self._mid_char)
                keep[head:tail] = False
                size -= tail - head
            budget -= size
        if keep.all():
            return tokens
        place = np.r_[0, np.cumsum(keep)]
        prompts, answers = (
            [Span(*place[list(span)].tolist()) for span in spans]
            for spans in (tokens.prompts, tokens.answers)
        )
        return Tokens(tokens.ids[keep], prompts, answers, tokens.notes | Note.PROMPT_CUT)

    def _cut_answer(self, tokens: Tokens) -> Tokens | None:
        """End the row inside an answer, with no end token, or after a whole earlier one."""
        for index in reversed(range(len(tokens.answers))):
            start, stop, end = answer = tokens.answers[index]
            if index == len(tokens.answers) - 1 or end > self._max_len:
                end = char_start(tokens.ids, min(self._max_len, stop - 1), self._mid_char)
                answer = Span(start, end, end)
            if end > max(start, 1):
                prompts = [span for span in tokens.prompts if span.stop <= end]
                answers = [*tokens.answers[:index], answer]
                return Tokens(tokens.ids[:end], prompts, answers, tokens.notes | Note.ANSWER_CUT)
        return None


def _exchanges(messages: list[Message]) -> tuple[list[Message], list[list[Message]]]:
    """Split a dialog into its opening system messages and its exchanges, each a user's turn with
    its replies. Messages after the last answer teach nothing, and are left out."""
    roles = [message["role"] for message in messages]
    if roles == [TEXT_ROLE]:
        return [], [messages]
    start = next(index for index, role in enumerate(roles) if role != "system")
    stop = len(roles) - roles[::-1].index("assistant")
    edges, asked, answered = [start], False, False
    for index in range(start, stop):
        if roles[index] == "user" and answered:
            edges.append(index)
            answered = False
        asked |= roles[index] == "user"
        answered |= asked and roles[index] == "assistant"
    return messages[:start], [messages[a:b] for a, b in pairwise([*edges, stop])]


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

    def encode(self, start: int, end: int) -> TrimSearch[Tokens]:
        if (start, end) not in self._encoded:
            messages = list(chain(self._system, *self._exchanges[start:end]))
            while messages[-1]["role"] != "assistant":
                messages.pop()
            self._encoded[start, end] = yield self._conversation._replace(messages=messages)
        return self._encoded[start, end]

    def forget(self) -> None:
        self._encoded.clear()

    def _most_that_fit(
        self, least: int, most: int, window: Callable[[int], tuple[int, int]]
    ) -> TrimSearch[int]:
        """The most exchanges that fit. The count doubles and is then bisected, so that a very long
        dialog is never rendered whole again."""

        def fits(count: int) -> TrimSearch[bool]:
            return len((yield from self.encode(*window(count))).ids) <= self._max_len

        high = least + 1
        while high <= most and (yield from fits(high)):
            least, high = high, high * 2
        high = min(high, most + 1)
        while high - least > 1:
            middle = (least + 1 + high) // 2
            least, high = (middle, high) if (yield from fits(middle)) else (least, middle)
        return least

    def earliest_start(self, end: int, latest: int) -> TrimSearch[int]:
        """The first exchange from which the range up to `end` fits, or else `latest`."""
        return end - (yield from self._most_that_fit(end - latest, end, lambda n: (end - n, end)))

    def latest_end(self, start: int) -> TrimSearch[int]:
        """The end of the longest range from `start` that fits. It holds at least one exchange."""
        left = len(self._exchanges) - start
        return start + (yield from self._most_that_fit(1, left, lambda n: (start, start + n)))
