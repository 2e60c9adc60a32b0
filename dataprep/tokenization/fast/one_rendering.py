"""Locate a row's messages with a single rendering, where the reference takes two or more.

The reference renders a row as it is, again with marks in, and once more for each edge of a turn
that has reasoning or calls. Here probes show once that marks change nothing under this template,
and the edges are remembered from earlier rows.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

from dataprep.core.conversation import Conversation, Message
from dataprep.tokenization.fast.probes import PROBE_TOOLS, harsh_text
from dataprep.tokenization.marks import STYLES, Kind, MarkedMessages, Piece
from dataprep.tokenization.masking import Masker
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.templates import UnusableRow
from dataprep.tokenization.turn_edges import Rendering, TurnEdges, exchange
from dataprep.tokenization.vocabulary import any_of

_MOST_REMEMBERED = 4096


class OneRenderingMasker(Masker):
    def __init__(self, reference: ReferenceEncoder) -> None:
        self._reference = reference
        super().__init__(reference.template, *reference.masker_tokens)

    def _make_edges(self, added_tokens: list[str]) -> TurnEdges:
        return _RememberedEdges(self._reference.literals, self._template, added_tokens, self._eos)

    def _render(self, conversation: Conversation) -> Rendering:
        has_calls = any("tool_calls" in m or m["role"] == "tool" for m in conversation.messages)
        if self._calls_take_marks if has_calls else self._texts_take_marks:
            marked = Rendering.marked_in(self._template, conversation, STYLES[0], has_calls)
            if self._is_ordinary(marked, conversation):
                with suppress(UnusableRow):  # the reference gives the reason, without marks in it
                    return Rendering(self._template, conversation, marked)
        return Rendering(self._template, conversation)

    @cached_property
    def _literals(self) -> tuple[str, ...]:
        return tuple(map(str.lower, self._reference.literals))

    @cached_property
    def _probe_texts(self) -> tuple[str, ...]:
        return "a", "7", harsh_text(self._reference)

    def _is_ordinary(self, marked: MarkedMessages, conversation: Conversation) -> bool:
        """Whether no mark stands where the template may look: at a text that is one of its own
        strings, or begins or ends with one, or in a name that it knows."""
        knows, literals = self._template.code.knows, self._literals
        for message, kind, text, call in marked.items:
            if kind is Kind.CALL:
                function = conversation.messages[message]["tool_calls"][call]["function"]
                arguments = function["arguments"]
                is_in_a_key = isinstance(arguments, dict) and arguments
                if not is_in_a_key or knows(max(arguments, key=len)) or knows(function["name"]):
                    return self._template.call_form.needs_strings and isinstance(arguments, str)
            elif (
                not text
                or knows(text)
                or text[:80].lower().startswith(literals)
                or text[-80:].lower().endswith(literals)
            ):
                return False
        return True

    def _take_marks(self, probes: list[Conversation]) -> bool:
        for probe in map(self._template.adapted, probes):
            try:
                if Rendering(self._template, probe).needed_other_marks:
                    return False
            except UnusableRow:
                return False
        return True

    @cached_property
    def _texts_take_marks(self) -> bool:
        probes = [exchange(*[text] * 4) for text in self._probe_texts]
        for probe in probes[:]:
            thinking = [
                m | {"reasoning_content": m["content"]} if m["role"] == "assistant" else m
                for m in probe.messages
            ]
            probes += Conversation(thinking), probe._replace(tools=PROBE_TOOLS[0])
        return self._take_marks(probes)

    @cached_property
    def _calls_take_marks(self) -> bool:
        probes = []
        for text in self._probe_texts:
            function = {"name": "tool0x", "arguments": {"city": text, "b": 1}}
            call = {"id": "call00001", "type": "function", "function": function}
            question, answer = exchange(text, text).messages
            result = {"role": "tool", "content": text, "name": "tool0x", "tool_call_id": call["id"]}
            steps: list[Message] = [
                {"role": "assistant", "content": "", "tool_calls": [call]},
                result,
            ]
            probes.append(Conversation([question, *steps, answer], PROBE_TOOLS[0]))
        return self._texts_take_marks and self._take_marks(probes)


class _RememberedEdges(TurnEdges):
    """An edge is used again where the messages around it are of the same kinds, and the template
    has written the same text there."""

    def __init__(self, literals: list[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._literal = any_of(literals)
        self._starts: dict[Any, tuple[str, int, int]] = {}
        self._closings: dict[Any, str] = {}
        self._ends: dict[Any, bool] = {}

    def _remember(self, known: dict[Any, Any], key: Any, value: Any) -> None:
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        known[key] = value

    def start_of_turn(self, rendering: Rendering, first: Piece, previous: Piece | None) -> int:
        if previous is None or self._numbers_turns:
            return super().start_of_turn(rendering, first, previous)
        glue = rendering.text[previous.stop : first.start]
        key = self._situation(rendering, first), self._situation(rendering, previous)
        deciding, size, offset = self._starts.get(key, (None, 0, 0))
        if glue[:size] == deciding:
            return previous.stop + offset
        start, size = self._start_of_turn(rendering, first, previous)
        self._remember(self._starts, key, (glue[:size], size, start - previous.stop))
        return start

    def end_of_turn(self, rendering: Rendering, last: Piece, right: int) -> int:
        text, key = rendering.text, self._situation(rendering, last)
        if (closing := self._closings.get(key)) and text.count(closing, last.stop, right) == 1:
            end = text.index(closing, last.stop) + len(closing)
            if (key, closing, text[end:right]) in self._ends:
                return end
        end = super().end_of_turn(rendering, last, right)
        if closing := self.last_token(text, last.stop, end):
            self._remember(self._closings, key, closing)
            self._remember(self._ends, (key, closing, text[end:right]), True)
        return end

    def _situation(self, rendering: Rendering, piece: Piece) -> tuple[Any, ...]:
        """All but the texts that may bear on how the template writes around a piece."""
        messages, tools, template_args = rendering.conversation
        index, kind, _, call = piece.item
        message, neighbours = messages[index], messages[max(index - 1, 0) : index + 2]
        content, calls = message["content"], len(message.get("tool_calls", ()))
        own = kind, call, calls, *message, bool(content), *self._literal.findall(content)
        place = index > rendering.last_question, *(other["role"] for other in neighbours)
        return own, place, bool(tools), self._template.arguments_read(template_args)
