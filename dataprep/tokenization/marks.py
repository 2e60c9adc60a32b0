"""Find where a template prints each piece of a conversation, by rendering it again with marks in.

The marks give the positions, provided that the two renderings are otherwise the same. The simpler
ways fail: in many templates the prompt's rendering is no prefix of the whole, an answer may occur
in its question, and a tool's name stands in its calls, its results and its definition.
"""

import re
from enum import Enum, auto
from itertools import accumulate
from os.path import commonprefix
from typing import NamedTuple

from dataprep.core.conversation import Message
from dataprep.support.aliases import Json

# A mark is a number between surrogates, which no valid row holds. Python's repr escapes them.
_MARK = re.compile(r"(?:\udc00|\\udc00)([(|)])([0-9]+)(?:\udc02|\\udc02)")
_UNESCAPED_MARK = re.compile("\udc00([(|)])([0-9]+)\udc02")
_OPEN, _MIDDLE, _CLOSE = "(|)"
_THINKING = re.compile(r"(\s*(?:<think>)?)(.*)(</think>)(.*)", re.S)


class Kind(Enum):
    TEXT = auto()
    REASONING = auto()
    CALL = auto()


class Item(NamedTuple):
    """Something of a message that got a mark. `call` is a call's index in its message."""

    message: int
    kind: Kind
    text: str = ""
    call: int = 0


class Piece(NamedTuple):
    """Where an item is printed. For a call, that is some point inside it."""

    start: int
    stop: int
    item: Item


class Style(NamedTuple):
    """Where marks go. A mark can change what a template does, so several styles are tried."""

    # Around a text, or else in its middle, for templates that look at how a text starts or ends.
    at_edges: bool = True
    # In a call's arguments, or else in its name, for templates that look an argument up.
    in_arguments: bool = True
    unmarked_roles: tuple[str, ...] = ()
    # For templates that compare whole messages, as Mistral's do to find the last question.
    keeps_equality: bool = False


STYLES = (
    Style(),
    Style(in_arguments=False),
    Style(at_edges=False),
    Style(at_edges=False, in_arguments=False, unmarked_roles=("system", "tool")),
    Style(keeps_equality=True),
)


class _EqualAsUnmarked(dict[str, object]):
    """A marked message that equals another wherever the two messages were equal before marking."""

    def __init__(self, marked: Message, unmarked: Message) -> None:
        super().__init__(marked)
        self._unmarked = unmarked

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _EqualAsUnmarked) and self._unmarked == other._unmarked

    def __ne__(self, other: object) -> bool:
        return not self == other


class MarkedMessages:
    """Messages with marks in. With `splits_thinking`, a <think> block in an answer is marked apart
    from the rest, since the template moves it or leaves it out."""

    def __init__(self, messages: list[Message], style: Style, splits_thinking: bool) -> None:
        self._style, self._splits_thinking = style, splits_thinking
        self.items: list[Item] = []
        self.messages = [self._message(index, message) for index, message in enumerate(messages)]

    def read(self, rendered: str) -> tuple[str, list[Piece]]:
        """A rendering without its marks, and its pieces in the order of the text."""
        # A pattern that begins with one fixed character is found many times as fast.
        parts = (_MARK if "\\udc0" in rendered else _UNESCAPED_MARK).split(rendered)
        text = "".join(parts[::3])
        opened: dict[int, int] = {}
        pieces, seen_calls = [], set()
        places = accumulate(map(len, parts[::3]))
        for side, number, at in zip(parts[1::3], map(int, parts[2::3]), places, strict=False):
            if number >= len(self.items):
                continue
            item = self.items[number]
            if side == _OPEN:
                opened[number] = at
            elif side == _CLOSE and number in opened:
                pieces.append(Piece(opened.pop(number), at, item))
            elif side == _MIDDLE and item.kind is not Kind.CALL:
                pieces += self._grown(text, at, item)
            elif side == _MIDDLE and number not in seen_calls:  # a result may name its call again
                seen_calls.add(number)
                pieces.append(Piece(at, at, item))
        return text, pieces

    def _grown(self, text: str, at: int, item: Item) -> list[Piece]:
        """The part of an item that stands around its middle mark. An answer must be whole."""
        cut = _middle(item.text)
        before = commonprefix([item.text[:cut][::-1], text[max(at - cut, 0) : at][::-1]])
        after = commonprefix([item.text[cut:], text[at : at + len(item.text)]])
        is_answer = self.messages[item.message]["role"] == "assistant"
        is_lost = is_answer and len(before) + len(after) < len(item.text)
        return [] if is_lost else [Piece(at - len(before), at + len(after), item)]

    def _mark(self, side: str) -> str:
        return f"\udc00{side}{len(self.items) - 1}\udc02"

    def _message(self, index: int, message: Message) -> Message:
        role, content = message["role"], message["content"]
        if role in self._style.unmarked_roles:
            return message
        marked = dict(message)
        if reasoning := message.get("reasoning_content"):
            marked["reasoning_content"] = self._text(index, Kind.REASONING, reasoning)
        may_think = role == "assistant" and self._splits_thinking and "</think>" in content
        if may_think and (thinking := _THINKING.fullmatch(content)):
            opening, reasoning, closing, answer = thinking.groups()
            reasoning = self._text(index, Kind.REASONING, reasoning)
            marked["content"] = opening + reasoning + closing + self._text(index, Kind.TEXT, answer)
        else:
            marked["content"] = self._text(index, Kind.TEXT, content, even_empty=role == "tool")
        if calls := message.get("tool_calls"):
            marked["tool_calls"] = [self._call(index, *numbered) for numbered in enumerate(calls)]
        if self._style.keeps_equality:
            return _EqualAsUnmarked(marked, message)
        return marked

    def _text(self, index: int, kind: Kind, text: str, even_empty: bool = False) -> str:
        """The marks go inside any white space, which a template may trim."""
        core = text.strip()
        if not core and not (even_empty and self._style.at_edges):
            return text
        self.items.append(Item(index, kind, core))
        if self._style.at_edges:
            return text.replace(core, self._mark(_OPEN) + core + self._mark(_CLOSE), 1)
        cut = _middle(core)
        return text.replace(core, core[:cut] + self._mark(_MIDDLE) + core[cut:], 1)

    def _call(self, index: int, number: int, call: Json) -> Json:
        self.items.append(Item(index, Kind.CALL, call=number))
        mark, function = self._mark(_MIDDLE), dict(call["function"])
        arguments = function["arguments"] if self._style.in_arguments else None
        if arguments and isinstance(arguments, str):
            function["arguments"] = arguments + mark
        elif arguments and isinstance(arguments, dict):
            longest = max(arguments, key=len)  # a mark at its end keeps the keys' sorted order
            function["arguments"] = {k + mark * (k == longest): v for k, v in arguments.items()}
        else:
            function["name"] += mark
        return {**call, "function": function}


def _middle(text: str) -> int:
    """A place inside a text that splits no word and no tag, if there is one."""
    gaps = [gap.start() for gap in re.finditer(r"\s|(?<=>)(?=.)", text)]
    return min(gaps, key=lambda gap: abs(2 * gap - len(text)), default=len(text) // 2)
