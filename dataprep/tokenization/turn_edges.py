"""Where the model starts and stops writing, under one template.

It starts where the generation prompt ends, and stops after its end token. Both are found by
rendering a little of the conversation again, so nothing here knows a model.
"""

import re
from functools import cached_property
from itertools import cycle, islice
from os.path import commonprefix

from dataprep.core.conversation import Conversation, Message
from dataprep.support.aliases import Json
from dataprep.tokenization.marks import STYLES, Item, Kind, MarkedMessages, Piece
from dataprep.tokenization.templates import Template, UnusableRow
from dataprep.tokenization.vocabulary import any_of

_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_CLOSING_NAME = re.compile(r"end|eo[tsm]|^</", re.I)
_REASONING_NAME = re.compile(r"think|thought|reason|analysis", re.I)
# The surrogate makes this answer one that no row holds.
_ANSWER = "Answer\udc03"
_FOLLOW_UP = [{"role": "user", "content": "Next"}, {"role": "assistant", "content": "Last"}]
_MAX_CACHED_HEADERS = 256
_REWRITES_PROMPT = (
    "template-rewrites",
    "the chat template rewrites its prompt, so its answer can't be found",
)


def exchange(*texts: str) -> Conversation:
    return Conversation.of(islice(cycle(("user", "assistant")), len(texts)), texts)


class Rendering:
    """A conversation as the template writes it, with the pieces that the marks found."""

    def __init__(self, template: Template, conversation: Conversation) -> None:
        self._template, self.conversation = template, conversation
        self.text = template.render(conversation)
        has_calls = any("tool_calls" in message for message in conversation.messages)
        for style in STYLES:
            if has_calls and not template.call_form.prints_argument_names:
                style = style._replace(in_arguments=False)
            self.marked = MarkedMessages(conversation.messages, style, template.splits_thinking)
            try:
                again, self.pieces = self.again(self.marked.messages)
            except UnusableRow:
                continue
            if again == self.text:
                return
        raise UnusableRow(*_REWRITES_PROMPT)

    def again(self, messages: list[Message], prompts: bool = False) -> tuple[str, list[Piece]]:
        """Some of the marked messages, rendered with the row's tools and variables."""
        conversation = self.conversation._replace(messages=messages)
        return self.marked.read(self._template.render(conversation, generation_prompt=prompts))

    def after(self, item: Item | None, messages: list[Message], prompts: bool = False) -> str:
        """Render only `messages`, and return the text that follows `item`."""
        text, pieces = self.again(messages, prompts)
        stops = [piece.stop for piece in pieces if piece.item == item]
        if item and not stops:
            raise UnusableRow(*_REWRITES_PROMPT)
        return text[max(stops, default=0) :]

    def question_before(self, index: int) -> list[int]:
        """The index of the last user message before a message, as a list of one or none."""
        messages = self.conversation.messages
        return list(islice((i for i in reversed(range(index)) if messages[i]["role"] == "user"), 1))


class TurnEdges:
    """Finds the edges of a run, which is the pieces of an answer that are printed together."""

    def __init__(self, template: Template, added_tokens: list[str], eos: str) -> None:
        self._template, self._eos = template, eos
        tokens = any_of(token for token in added_tokens if not token.isspace()).pattern
        self._tag = re.compile(rf"\s*(?:{_TAG}|{tokens})")
        self._headers: dict[str, list[str]] = {}
        prompt = template.render(exchange("Question"), generation_prompt=True)
        self._trains_space = not prompt.endswith(" ")
        self._has_generation_prompt = prompt != template.render(exchange("Question"))

    def start_of_text(self, rendering: Rendering, at: int) -> int:
        """Where the model starts on an answer whose text is at `at`, with nothing before it."""
        text = rendering.text
        for header in self._own_headers(rendering.conversation.template_args):
            if text.endswith(header, 0, at):
                return at - len(header)
        # In "[/INST] 48" the generation prompt ends before the space, so the model must write it.
        return at - (self._trains_space and text[at - 1 : at] == " ")

    def _own_headers(self, template_args: Json | None) -> list[str]:
        """The texts that the model writes between the generation prompt and a plain answer, such as
        gpt-oss's channel. An empty reasoning block is left out: training on that block would teach
        the model never to think."""
        if not self._has_generation_prompt:
            return []
        key = self._template.arguments_read(template_args)
        if key not in self._headers:
            if len(self._headers) > _MAX_CACHED_HEADERS:
                self._headers.clear()
            question = exchange("Question")._replace(template_args=template_args)
            prompt, found = self._template.render(question, generation_prompt=True), []
            for more in ([], _FOLLOW_UP):
                messages = [*question.messages, {"role": "assistant", "content": _ANSWER}, *more]
                text = self._try_render(question._replace(messages=messages))
                before, answer, _ = text.partition(_ANSWER)
                if answer and before.startswith(prompt):
                    found.append(before[len(prompt) :])
            self._headers[key] = [
                text for text in found if text and not _REASONING_NAME.search(text)
            ]
        return self._headers[key]

    def _try_render(self, conversation: Conversation) -> str:
        try:
            return self._template.render(conversation)
        except UnusableRow:
            return ""

    def start_of_turn(self, rendering: Rendering, first: Piece, previous: Piece | None) -> int:
        """Where the model starts on a run with reasoning or calls. `previous` is the piece that is
        printed before the run's `first`."""
        left, anchor = (previous.stop, previous.item) if previous else (0, None)
        glue, index = rendering.text[left : first.start], first.item.message
        answer = [{"role": "assistant", "content": _ANSWER}]
        if any(later["role"] == "user" for later in rendering.conversation.messages[index:]):
            answer += _FOLLOW_UP
        context = _context(rendering, first.item, anchor)
        if self._numbers_turns and anchor and anchor.message < index:
            context = rendering.marked.messages[:index]
        header = rendering.after(anchor, context + answer).partition(_ANSWER)[0]
        if glue.startswith(header):
            return self.start_of_text(rendering, left + len(header))
        if self._has_generation_prompt:
            header = rendering.after(anchor, context, prompts=True)
        return left + len(_shared_start(header, glue))

    @cached_property
    def _numbers_turns(self) -> bool:
        """Whether an answer's header depends on how many messages come before it."""
        dialogs = (exchange(*["Earlier"] * count, "Question", _ANSWER) for count in (0, 2))
        texts = (self._try_render(dialog).partition(_ANSWER)[0] for dialog in dialogs)
        return len({text.rpartition("Question")[2] for text in texts}) > 1

    def end_of_text(self, text: str, stop: int, right: int) -> int:
        """Where an answer's turn ends: after the next tag, and any closing tags that follow it."""
        tag = self._tag.match(text, stop, right)
        if tag is None:
            eos = text.find(self._eos, stop, right) if self._eos else -1
            is_its_own = right == len(text) or text[stop:eos] == self._before_eos
            return eos + len(self._eos) if eos >= 0 and is_its_own else stop
        end = tag.end()
        while (tag := self._tag.match(text, end, right)) and not tag[0][0].isspace():
            if not self._closes(tag[0]):
                break
            end = tag.end()
        return end

    def end_if_closed(self, text: str, stop: int, right: int) -> int:
        """As `end_of_text`, where the next tag may as well open the following turn."""
        tag = self._tag.match(text, stop, right)
        closes = tag and (self._closes(tag[0].strip()) or self._end_token.fullmatch(tag[0].strip()))
        return self.end_of_text(text, stop, right) if closes else stop

    def _closes(self, tag: str) -> bool:
        return tag == self._eos or bool(_CLOSING_NAME.search(tag))

    def end_of_turn(self, rendering: Rendering, last: Piece, right: int) -> int:
        """Where a run ends whose last piece is a call. That is where the conversation would end if
        the run were the last of it, since only then no result's header follows."""
        text, marked, index = rendering.text, rendering.marked.messages, last.item.message
        alone = [*(marked[i] for i in rendering.question_before(index)), _up_to(rendering, last)]
        tail = rendering.after(last.item, alone).removesuffix(self._trailer).rstrip()
        shared = _shared_start(tail, text[last.stop : right]).rstrip()
        end, rest = last.stop + len(shared), tail[len(shared) :]
        if self._tag.sub("", rest):  # more than the end token differs
            token = self._end_token.search(text, end, right)
            if token is None:
                raise UnusableRow(
                    "template-rewrites", "the chat template hides where its tool call ends"
                )
            return self.end_of_text(text, token.start(), right)
        if not self.has_final_end_token:  # the tag that opens the next turn ends this one
            return self.end_of_text(text, end, right)
        return self.end_if_closed(text, end, right) if rest else end

    def _after_answer(self, *texts: str) -> str:
        """What follows the first answer of a plain dialog."""
        text = self._try_render(exchange("Question", _ANSWER, *texts))
        return text.partition(_ANSWER)[2]

    @cached_property
    def has_final_end_token(self) -> bool:
        return self._after_answer() != self._trailer

    @cached_property
    def _before_eos(self) -> str:
        """What a template writes between the last answer and EOS."""
        return self._after_answer().partition(self._eos or _ANSWER)[0]

    @cached_property
    def _trailer(self) -> str:
        """What a template writes after the last end token, such as a line end."""
        tail = self._after_answer()
        return tail[self.end_of_text(tail, 0, len(tail)) :]

    @cached_property
    def _end_token(self) -> re.Pattern[str]:
        """What ends a plain answer, at the end of a dialog and in its middle."""
        tails = self._after_answer(), self._after_answer("Next", "Last")
        return any_of({tag[0].strip() for tail in tails if (tag := self._tag.match(tail))})


def _context(rendering: Rendering, item: Item, anchor: Item | None) -> list[Message]:
    """As few marked messages as lead up to an item in the way that the whole conversation does."""
    marked, index = rendering.marked.messages, item.message
    if anchor is None:
        return marked[:index]
    question = [marked[i] for i in rendering.question_before(index)]
    if anchor.message > index:  # the template prints each result before the next call
        earlier = {"content": "", "tool_calls": marked[index]["tool_calls"][: item.call or None]}
        return [*question, marked[index] | earlier, *marked[index + 1 : anchor.message + 1]]
    first = index - 1
    while first and marked[first]["role"] == "tool":
        first -= 1
    chosen = {
        anchor.message,
        *rendering.question_before(index),
        *range(first, index),
    }
    return [marked[i] for i in sorted(chosen)]


def _up_to(rendering: Rendering, last: Piece) -> Message:
    """The marked message of a piece, without what the template prints of it later."""
    index = last.item.message
    message = dict(rendering.marked.messages[index])
    later = [p.item for p in rendering.pieces if p.item.message == index and p.start > last.stop]
    if any(item.kind is Kind.TEXT for item in later):
        message["content"] = ""
    if last.item.kind is Kind.CALL and any(item.kind is Kind.CALL for item in later):
        message["tool_calls"] = message["tool_calls"][: last.item.call + 1]
    return message


def _shared_start(first: str, second: str) -> str:
    """The common prefix of two texts, without an unfinished tag at its end."""
    shared = commonprefix([first, second])
    return shared if shared == first else re.sub(r"<[^<>\s]*$", "", shared)
