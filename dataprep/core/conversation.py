"""A row as a list of messages, which is what every input format becomes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from dataprep.core.reasons import Reason
from dataprep.support.aliases import Json

Message = Json

# The role of the only message of a row that is trained in full, with no template.
TEXT_ROLE = "text"
# The field of an answer that is context only, and gets no labels.
AS_CONTEXT = {"weight": 0}


def is_context(message: Message) -> bool:
    return message.get("weight") == 0


def is_trained(message: Message) -> bool:
    return message["role"] in ("assistant", TEXT_ROLE) and not is_context(message)


def written_beside_the_text(fields: Json) -> str:
    """An answer's reasoning and tool calls as one text. The model writes both."""
    text: str = fields.get("reasoning_content", "")
    for call in fields.get("tool_calls", ()):
        try:
            text += orjson.dumps(call["function"]).decode()
        except TypeError:  # an integer of more than 64 bits
            text += str(call["function"])
    return text


class SpelledArguments(dict[str, Any]):
    """A call's arguments that came as a string of JSON. Some templates print that string."""

    spelling = ""


class BareCalls(list[Json]):
    """The calls of a turn whose content was null, not empty. Some templates print only those."""


class Conversation(NamedTuple):
    """Messages, tool definitions and template variables, as `apply_chat_template` takes them."""

    messages: list[Message]
    tools: list[Json] | None = None
    template_args: Json | None = None

    @classmethod
    def of(cls, roles: Iterable[str], texts: Iterable[str]) -> "Conversation":
        return cls([{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)])

    @property
    def is_plain(self) -> bool:
        """Whether it has nothing but roles and texts."""
        is_bare = not self.tools and not self.template_args
        return is_bare and all(len(message) == 2 for message in self.messages)

    def as_json(self) -> Json:
        optional = {"tools": self.tools, "chat_template_kwargs": self.template_args}
        return {"messages": self.messages, **{k: v for k, v in optional.items() if v}}


class Rejection(NamedTuple):
    """Why a row can't be read as a conversation, and the start of its text."""

    reason: Reason
    preview: str
