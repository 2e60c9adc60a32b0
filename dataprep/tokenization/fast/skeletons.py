"""A row's skeleton: all of it that a template may branch on, with numbered slots for the rest.

Rows of one skeleton are rendered alike, so the template need run only once for all of them. A
skeleton is made of plain tuples, since one is built and hashed for every row.

For example, under a template that looks for "</think>", this row

    user: "2 + 2?"    assistant: "Add them.</think>4"

has the slots ["2 + 2?", "Add them.", "4"], and in its skeleton these messages:

    ("user", 0, ())    ("assistant", (PIECES, "", 1, "", "</think>", "", 2, ""), ())

The empty strings are the white space around each slot, which a template may trim.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dataprep.core.conversation import BareCalls, Conversation
from dataprep.core.rows import Roles
from dataprep.support.aliases import Json
from dataprep.tokenization.templates import Template, spelled_arguments
from dataprep.tokenization.vocabulary import any_of

# (messages, tools, template arguments), where a message is (role, content, other fields).
Skeleton = tuple[tuple[Any, ...], Any, Any]
# In a skeleton, a string stands for itself, and a bare number n for slot n of the kind TEXT. A slot
# of another kind is (kind, n): (INTEGER, 3) is a number whose digits are the row's slot 3.
IDENTIFIER, INTEGER, FLOAT, ARGUMENTS, TOOLS, TEXT = range(6)
# Any other tuple is a container, (kind, *items), or (CONSTANT, its JSON).
PIECES, CONSTANT, LIST, DICT, CALLS = range(6, 11)
# From a slot's kind and number, and the length that it must have or else 0, to its value.
Filler = Callable[[int, int, int], Any]
IDENTIFIER_FORM = re.compile(r"[A-Za-z0-9_-]{2,200}")
# A shorter id has no room for a probe.
_SHORTEST_ID = 6


def plain_skeleton(roles: Roles) -> Skeleton:
    """The slots are the messages' texts."""
    return tuple((role, slot, ()) for slot, role in enumerate(roles)), None, None


def constant(value: Any) -> tuple[int, str]:
    return CONSTANT, json.dumps(value)


class SkeletonMaker:
    """Takes rows apart for one template. `literals` are the strings that it looks for in texts."""

    def __init__(self, template: Template, literals: Sequence[str]) -> None:
        self._knows, self._numbers = template.code.knows, template.code.numbers
        self._form, self._literal = template.call_form, any_of(literals, any_case=True)
        self._around_literals = re.compile(f"({self._literal.pattern})", re.I)
        self._values: list[str] = []
        self._identifiers: dict[str, Any] = {}
        self._has_template_args = False

    def messages(
        self,
        roles: Sequence[str],
        texts: Sequence[str],
        are_simple: Sequence[bool],
        fields: Iterable[Json],
        has_template_args: bool,
    ) -> tuple[tuple[Any, ...], list[str]]:
        """The messages' part of a skeleton, and the text of each slot. A simple text isn't empty,
        and has no literal and no outer white space."""
        self._values = values = list[str]()
        self._identifiers, self._has_template_args, shapes = {}, has_template_args, []
        for role, text, is_simple, others in zip(roles, texts, are_simple, fields, strict=False):
            if is_simple and (role != "tool" or not self._knows(text)):
                content: Any = len(values)
                values.append(text)
            else:
                content = self._text(text)
            shapes.append(
                (role, content, tuple(map(self._field, others.items())) if others else ())
            )
        return tuple(shapes), values

    def _slot(self, text: str) -> int:
        self._values.append(text)
        return len(self._values) - 1

    def _text(self, text: str) -> Any:
        if not text or self._knows(text):
            return text
        parts = self._around_literals.split(text)
        if len(parts) == 1 and text == text.strip():
            return self._slot(text)
        pieces: list[Any] = [PIECES]
        for index, part in enumerate(parts):
            if index % 2 or not (core := part.strip()):
                pieces.append(part)
            else:
                start = part.index(core[0])
                pieces += part[:start], self._slot(core), part[start + len(core) :]
        return tuple(pieces)

    def _field(self, item: tuple[str, Any]) -> tuple[str, Any]:
        key, value = item
        if key == "tool_calls":
            return key, (CALLS, isinstance(value, BareCalls), *map(self._call, value))
        if key == "reasoning_content":
            return key, self._text(value)
        if key in ("name", "tool_call_id"):
            return key, self._identifier(value, is_id=key != "name")
        return key, constant(value)

    def _identifier(self, text: Any, is_id: bool) -> Any:
        """Equal ones share a slot, since a template may match a result to its call. An id keeps
        its length, which Mistral's checks."""
        if type(text) is not str:
            return constant(text)
        if text not in self._identifiers:
            # A template argument may list names, as Llama's builtin_tools does.
            is_known = self._knows(text) or (self._has_template_args and not is_id)
            is_free = (
                not is_known and IDENTIFIER_FORM.fullmatch(text) and not self._literal.search(text)
            )
            if is_free and (not is_id or len(text) >= _SHORTEST_ID):
                self._identifiers[text] = IDENTIFIER, self._slot(text), len(text) if is_id else 0
            else:
                self._identifiers[text] = text
        return self._identifiers[text]

    def _call(self, call: Json) -> tuple[Any, Any, Any]:
        id_ = self._identifier(call["id"], is_id=True) if "id" in call else None
        name = self._identifier(call["function"]["name"], is_id=False)
        return id_, name, self._arguments(call["function"]["arguments"])

    def _arguments(self, arguments: Any) -> Any:
        """Arguments that the template prints as JSON are one slot, so all tools share a
        skeleton."""
        form = self._form
        if isinstance(arguments, dict) and arguments:
            texts = (value for value in arguments.values() if isinstance(value, str))
            is_whole = form.prints_json and not any(map(self._knows, (*arguments, *texts)))
            if form.needs_strings or is_whole:
                text = spelled_arguments(arguments, as_given=form.needs_strings)
                if not self._literal.search(text) and text == text.strip():
                    return ARGUMENTS, self._slot(text)
        if form.needs_strings:
            return spelled_arguments(arguments, as_given=True)
        return self._value(arguments)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return DICT, *((key, self._value(item)) for key, item in value.items())
        if isinstance(value, list):
            return LIST, *map(self._value, value)
        if not value or value in self._numbers:
            return constant(value)
        if type(value) is int:
            return INTEGER, self._slot(repr(value))
        if type(value) is float and math.isfinite(value):
            return FLOAT, self._slot(repr(value))
        return constant(value)


def filled(skeleton: Skeleton, filler: Filler) -> Conversation:
    """A conversation of this skeleton."""

    def value(shape: Any) -> Any:
        if not isinstance(shape, tuple):
            return filler(TEXT, shape, 0) if isinstance(shape, int) else shape
        kind, *parts = shape
        if kind == PIECES:
            return "".join(map(value, parts))
        if kind == CONSTANT:
            return json.loads(parts[0])
        if kind == LIST:
            return list(map(value, parts))
        if kind == DICT:
            return {key: value(item) for key, item in parts}
        if kind == CALLS:
            return (BareCalls if parts[0] else list)(call(*one) for one in parts[1:])
        return filler(kind, parts[0], parts[1] if kind == IDENTIFIER else 0)

    def call(id_: Any, name: Any, arguments: Any) -> Json:
        function = {"name": value(name), "arguments": value(arguments)}
        return {
            **({} if id_ is None else {"id": value(id_)}),
            "type": "function",
            "function": function,
        }

    shapes, tools, template_args = skeleton
    messages = [
        {"role": role, "content": value(content), **{key: value(shape) for key, shape in fields}}
        for role, content, fields in shapes
    ]
    return Conversation(messages, value(tools), value(template_args))
