"""Find the prompts and the answers in a rendered conversation.

A conversation is rendered a second time with marks around each message's text. The marks give the
positions, provided that the two renderings are otherwise the same. The simpler ways fail: in many
templates the prompt's rendering is no prefix of the whole, and an answer may occur in its question.
"""

import re
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

from dataprep.core.codes import Note
from dataprep.core.conversation import TEXT_ROLE, Conversation, Message
from dataprep.errors import DataprepError
from dataprep.tokenization.templates import Template, UnusableRow
from dataprep.tokenization.vocabulary import any_of

# A mark is a message's index between surrogates, which no valid row holds.
_MARK = re.compile("([\udc00\udc01])([0-9]+)\udc02")
_OPEN = "\udc00"
_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_CLOSING_NAME = re.compile(r"end|eo[tsm]|^</", re.I)
_THINKING = re.compile(r"\s*(?:<think>)?(.*)</think>(.*)", re.S)
_FOLLOW_UP = [{"role": "user", "content": "Next"}, {"role": "assistant", "content": "Last"}]


class Span(NamedTuple):
    """A message's text is [start, stop). An answer is trained up to `end`, after its end token."""

    start: int
    stop: int
    end: int


class Rendered(NamedTuple):
    """A conversation as the template writes it, with spans in characters."""

    text: str
    # By message index. A prompt that the template leaves out has none.
    spans: dict[int, Span]
    notes: int = 0


def _marked(index: int, message: Message) -> Message:
    """The message with marks around its text, inside any white space that a template may trim."""
    content = message["content"]
    if not (core := content.strip()):
        return message
    marked = f"\udc00{index}\udc02{core}\udc01{index}\udc02"
    return {**message, "content": content.replace(core, marked, 1)}


def _unmark(marked: str) -> tuple[str, dict[int, tuple[int, int]]]:
    """The text without its marks, and the range of each message that kept both."""
    opened: dict[int, int] = {}
    ranges: dict[int, tuple[int, int]] = {}
    removed = 0
    for mark in _MARK.finditer(marked):
        index, at = int(mark[2]), mark.start() - removed
        removed += len(mark[0])
        if mark[1] == _OPEN:
            opened[index] = at
        elif index in opened:
            ranges[index] = opened.pop(index), at
    return _MARK.sub("", marked), ranges


def _exchange(*texts: str) -> Conversation:
    return Conversation.of(islice(cycle(("user", "assistant")), len(texts)), texts)


class Masker:
    """Locates the messages under one template. Refuses a template in which it can't."""

    def __init__(self, template: Template, added_tokens: list[str], eos: str) -> None:
        self.template, self._eos = template, eos
        tokens = any_of(token for token in added_tokens if not token.isspace()).pattern
        self._tag = re.compile(rf"\s*(?:{_TAG}|{tokens})")
        try:
            prompt = template.render(_exchange("Question"), generation_prompt=True)
            self._trains_space = not prompt.endswith(" ")
            spans = self.locate(_exchange("Question", "Answer")).spans
            if 0 not in spans:
                raise UnusableRow("it leaves out the prompt")
        except UnusableRow as reason:
            raise DataprepError(
                f"Can't mask {template.name}, even for one question and its answer: {reason}. "
                "Give another with --chat-template, or use --prompt-format."
            ) from None
        self.has_final_end_token = spans[1].end > spans[1].stop

    def locate(self, conversation: Conversation) -> Rendered:
        messages = conversation.messages
        if messages[0]["role"] == TEXT_ROLE:
            stop, text = len(messages[0]["content"]), messages[0]["content"] + self._eos
            return Rendered(text, {0: Span(0, stop, len(text))})
        text = self.template.render(conversation)
        ranges = self._ranges(conversation, text)
        spans, notes, left = {}, 0, 0
        for index, message in enumerate(messages):
            if message["role"] != "assistant":
                if index in ranges:
                    spans[index] = Span(*ranges[index], ranges[index][1])
                    left = left if message["role"] == "system" else ranges[index][1]
                elif message["content"].strip():
                    notes |= Note.CONTENT_DISCARDED
                continue
            later = (start for i, (start, _) in ranges.items() if i > index and start >= left)
            right = min(later, default=len(text))
            if index in ranges and len(message) == 2:
                span = self._whole_answer(text, message["content"], *ranges[index], right)
            else:
                span = self._rewritten_answer(conversation, index, text, left, right)
                if _reasoning(message) not in text[span.start : span.end]:
                    notes |= Note.CONTENT_DISCARDED
            spans[index], left = span, span.end
        if conversation.tools and _tool_name(conversation.tools[0]) not in text:
            notes |= Note.CONTENT_DISCARDED
        return Rendered(text, spans, notes)

    def _ranges(self, conversation: Conversation, text: str) -> dict[int, tuple[int, int]]:
        """Each marked message's range in `text`. Marks can change what a template does with a
        message, so fewer roles are marked until the rendering stays the same."""
        for unmarked in ((), ("assistant",), ("assistant", "system", "tool")):
            messages = [
                message if message["role"] in unmarked else _marked(index, message)
                for index, message in enumerate(conversation.messages)
            ]
            try:
                marked = self.template.render(conversation._replace(messages=messages))
            except UnusableRow:
                continue
            again, ranges = _unmark(marked)
            if again == text:
                return ranges
        raise UnusableRow("the chat template rewrites its prompt, so its answer can't be found")

    def _whole_answer(self, text: str, content: str, start: int, stop: int, right: int) -> Span:
        """The span of an answer that the template writes unchanged. It ends by `right`."""
        lead, trail = content[: -len(content.lstrip())], content[len(content.rstrip()) :]
        start -= len(lead) if text.endswith(lead, 0, start) else 0
        stop += len(trail) if text.startswith(trail, stop) else 0
        # In "[/INST] 48" the generation prompt ends before the space, so the model must write it.
        start -= self._trains_space and text[start - 1 : start] == " "
        return Span(start, stop, self._after_end_token(text, stop, right))

    def _after_end_token(self, text: str, stop: int, right: int) -> int:
        """Where an answer's turn ends: after the next tag, and any closing tags that follow it."""
        tag = self._tag.match(text, stop, right)
        if tag is None:
            eos = text.find(self._eos, stop) if self._eos and right == len(text) else -1
            return stop if eos < 0 else eos + len(self._eos)
        end = tag.end()
        while (tag := self._tag.match(text, end, right)) and not tag[0][0].isspace():
            if tag[0] != self._eos and not _CLOSING_NAME.search(tag[0]):
                break
            end = tag.end()
        return end

    @cached_property
    def _end_token(self) -> re.Pattern[str]:
        """What ends a plain answer, in the middle of a dialog and at its end."""
        tokens = set()
        for probe in (_exchange("A", "B"), _exchange("A", "B", "C", "D")):
            try:
                text = self.template.render(probe)
                ranges = self._ranges(probe, text)
            except UnusableRow:
                continue
            if 1 in ranges and (tag := self._tag.match(text, ranges[1][1])):
                tokens.add(tag[0].strip())
        return any_of(tokens)

    def _rewritten_answer(
        self, conversation: Conversation, index: int, text: str, left: int, right: int
    ) -> Span:
        """The span of an answer with reasoning or tool calls. It runs from after the assistant's
        header through the end token, and lies between `left` and `right`."""
        message = conversation.messages[index]
        start = at = left + self._header_length(conversation, index, text[left:right])
        if reasoning := _reasoning(message):
            found = text.find(reasoning, start, right)
            at = found + len(reasoning) if found >= 0 else start
        thinking = _THINKING.fullmatch(message["content"])
        answer_text = (thinking[2] if thinking else message["content"]).strip()
        calls = [_tool_name(call) for call in message.get("tool_calls", ())]
        for what, evidence in [("tool call", name) for name in calls] + [("answer", answer_text)]:
            found = text.find(evidence, start, right)
            if found < 0:
                raise UnusableRow(f"the chat template leaves out its {what}")
            later = text.find(evidence, at, right)
            at = max(at, (found if later < 0 else later) + len(evidence))
        if end_token := self._end_token.search(text, at, right):
            stop, end = end_token.start(), self._after_end_token(text, end_token.start(), right)
        elif calls:
            stop, end = self._call_end(conversation, index, text, at, right)
        else:
            stop, end = at, self._after_end_token(text, at, right)
        if stop <= start:
            raise UnusableRow("the chat template leaves out its answer")
        return Span(start, stop, end)

    def _header_length(self, conversation: Conversation, index: int, turn: str) -> int:
        """The length of the assistant's header that opens `turn`. A plain answer's header is tried
        first, and then the common prefix of `turn` and the generation prompt."""
        messages = conversation.messages
        first = max((i for i in range(index) if messages[i]["role"] == "user"), default=0)
        context = messages[first:index]
        follows_answer = bool(context) and context[-1]["role"] == "assistant"
        if context:
            role = context[-1]["role"]
            last = {"role": role} if follows_answer else context[-1]
            context[-1] = _marked(0, {**last, "content": "Before"})
        goes_on = any(message["role"] == "user" for message in messages[index:])
        answer = [_marked(1, {"role": "assistant", "content": "Answer"})]

        def header(more: list[Message]) -> str:
            probe = conversation._replace(messages=context + more)
            text, ranges = _unmark(self.template.render(probe, generation_prompt=not more))
            start = ranges[0][1] if 0 in ranges else 0
            stop = ranges[1][0] if 1 in ranges else len(text)
            start = self._after_end_token(text, start, stop) if follows_answer else start
            return text[start:stop]

        plain = header(answer + (_FOLLOW_UP if goes_on else []))
        if turn.startswith(plain):
            return len(plain) - (self._trains_space and plain.endswith(" "))
        return len(_shared_start(header([]), turn))

    def _call_end(
        self, conversation: Conversation, index: int, text: str, at: int, right: int
    ) -> tuple[int, int]:
        """The `stop` and `end` of a tool call that has an end token of its own. They are found by
        rendering the conversation again with the call as its last message."""
        cut = conversation._replace(messages=conversation.messages[: index + 1])
        name = _tool_name(cut.messages[-1]["tool_calls"][-1])
        alone, turn = self.template.render(cut), text[at - len(name) : right]
        tails = (alone[found.start() :] for found in re.finditer(re.escape(name), alone))
        shared = max((_shared_start(tail, turn) for tail in tails), key=len, default=name)
        stop = at - len(name) + len(shared.rstrip())
        if not self.has_final_end_token:
            return stop, self._after_end_token(text, stop, right)
        tags = [tag for tag in self._tag.finditer(text, at, stop) if tag.end() == stop]
        return tags[0].start() if tags else stop, stop


def _shared_start(first: str, second: str) -> str:
    """The common prefix of two texts, without an unfinished tag at its end."""
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    shared = first[: next(differing, min(len(first), len(second)))]
    return re.sub(r"<[^<>\s]*$", "", shared)


def _reasoning(message: Message) -> str:
    thinking = _THINKING.fullmatch(message["content"])
    return str(message.get("reasoning_content") or (thinking[1] if thinking else "")).strip()


def _tool_name(tool: Message) -> str:
    function = tool.get("function")
    return str(function.get("name", "")) if isinstance(function, dict) else ""
