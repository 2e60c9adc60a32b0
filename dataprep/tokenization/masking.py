"""Find the prompts in a rendered conversation, and all that the model must write.

For example, ChatML renders the question "Hi" and the answer "Hello" as

    <|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\nHello<|im_end|>\\n

`marks.py` finds "Hi" at characters 17 to 19, and "Hello" at 52 to 57. `turn_edges.py` extends the
answer over its end token, to 67. So the spans are Span(17, 19, 19, 0) and Span(52, 57, 67, 1), and
the tokens of "Hello<|im_end|>" get labels. The last line end gets none: the model has stopped.
"""

from itertools import groupby
from typing import NamedTuple

from dataprep.core.codes import Note
from dataprep.core.conversation import TEXT_ROLE, Conversation, is_context
from dataprep.errors import DataprepError
from dataprep.tokenization.marks import Kind, Piece
from dataprep.tokenization.templates import Template, UnusableRow
from dataprep.tokenization.turn_edges import Rendering, TurnEdges, exchange


class Span(NamedTuple):
    """A message's text is [start, stop). An answer is trained up to `end`, after its end token."""

    start: int
    stop: int
    end: int
    # The message's index. An answer has several spans if tool results are printed inside it.
    message: int = 0


class Rendered(NamedTuple):
    """A conversation as the template writes it, with spans in characters, in the text's order."""

    text: str
    spans: list[Span]
    notes: int = 0


class Masker:
    """Locates the messages under one template. Refuses a template in which it can't."""

    def __init__(self, template: Template, added_tokens: list[str], bos: str, eos: str) -> None:
        self._template, self._bos, self._eos = template, bos, eos
        try:
            self._edges = TurnEdges(template, added_tokens, eos)
            spans = self.locate(exchange("Question", "Answer")).spans
            if not any(span.message == 0 for span in spans):
                raise UnusableRow("template-leaves-out", "it leaves out the prompt")
        except UnusableRow as reason:
            raise DataprepError(
                f"Can't mask {template.name}, even for one question and its answer: {reason}. "
                "Give another with --chat-template, or use --prompt-format."
            ) from None
        self.has_final_end_token = self._edges.has_final_end_token

    def locate(self, conversation: Conversation) -> Rendered:
        messages = conversation.messages
        if messages[0]["role"] == TEXT_ROLE:
            return self._plain_text(messages[0]["content"])
        rendering = Rendering(self._template, conversation)
        notes = Note.CONTENT_DISCARDED if self._loses_content(rendering) else 0
        runs = [list(run) for _, run in groupby(rendering.pieces, lambda p: p.item.message)]
        rights = [*(run[0].start for run in runs[1:]), len(rendering.text)]
        spans: list[Span] = []
        previous = None
        for run, right in zip(runs, rights, strict=False):
            index = run[0].item.message
            if messages[index]["role"] == "assistant":
                start = max(self._start(rendering, run[0], previous), spans[-1].end if spans else 0)
                spans.append(Span(start, *self._stop_and_end(rendering, run[-1], right), index))
            else:
                spans += (Span(p.start, p.stop, p.stop, index) for p in run if p.stop > p.start)
            previous = run[-1]
        return Rendered(rendering.text, spans, notes)

    def _plain_text(self, content: str) -> Rendered:
        """Plain text ends in exactly one EOS. A BOS that the text itself spells is not trained."""
        body = without_end(content, self._eos)
        start = len(self._bos) if body.startswith(self._bos) else 0
        return Rendered(body + self._eos, [Span(start, len(body), len(body + self._eos))])

    def _loses_content(self, rendering: Rendering) -> bool:
        """Whether the template leaves something out. Raises if that is a call or an answer."""
        messages, tools, template_args = rendering.conversation
        printed = {piece.item for piece in rendering.pieces}
        lost = [item for item in rendering.marked.items if item not in printed]
        if any(item.kind is Kind.CALL for item in lost):
            raise UnusableRow("template-leaves-out", "the chat template leaves out its tool call")
        # The text beside a call is a remark, which Llama 3.1 and gpt-oss leave out on purpose.
        mute = {item.message for item in lost if item.kind is Kind.TEXT}
        mute |= set(range(len(messages))) - {item.message for item in printed}
        for message in (messages[index] for index in mute):
            is_answer = message["role"] == "assistant" and "tool_calls" not in message
            if is_answer and not is_context(message):
                raise UnusableRow("template-leaves-out", "the chat template leaves out its answer")
        given = [*(template_args or ()), *(["tools"] if tools else [])]
        return any(item.text for item in lost) or not self._template.variables.issuperset(given)

    def _start(self, rendering: Rendering, first: Piece, previous: Piece | None) -> int:
        message = rendering.conversation.messages[first.item.message]
        content = message["content"]
        is_only_text = first.item.text == content.strip() and "tool_calls" not in message
        follows_own_result = previous is not None and previous.item.message > first.item.message
        if first.item.kind is not Kind.TEXT or not (is_only_text or follows_own_result):
            return self._edges.start_of_turn(rendering, first, previous)
        lead = content[: -len(content.lstrip())]
        start = (
            first.start - len(lead)
            if rendering.text.endswith(lead, 0, first.start)
            else first.start
        )
        return self._edges.start_of_text(rendering, start)

    def _stop_and_end(self, rendering: Rendering, last: Piece, right: int) -> tuple[int, int]:
        text = rendering.text
        if last.item.kind is not Kind.TEXT:
            end = self._edges.end_of_turn(rendering, last, right)
            return end if last.item.kind is Kind.CALL else last.stop, end
        message = rendering.conversation.messages[last.item.message]
        trail = message["content"][len(message["content"].rstrip()) :]
        stop = last.stop + len(trail) if text.startswith(trail, last.stop) else last.stop
        following = rendering.conversation.messages[last.item.message + 1 : last.item.message + 2]
        # Some templates join consecutive answers into one turn.
        may_go_on = "tool_calls" in message or any(m["role"] == "assistant" for m in following)
        if may_go_on and self.has_final_end_token:
            return stop, self._edges.end_if_closed(text, stop, right)
        return stop, self._edges.end_of_text(text, stop, right)


def without_end(text: str, eos: str) -> str:
    """A text without the EOS that it spells at its end. The guard hides that spelling unless
    --allow-special is on."""
    return text.rstrip().removesuffix(eos) if eos and text.rstrip().endswith(eos) else text
