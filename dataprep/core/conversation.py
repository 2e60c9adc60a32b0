"""A row as a list of messages, which is what every input format becomes."""

from collections.abc import Iterable
from typing import NamedTuple

from dataprep.core.aliases import Json

Message = Json

# The role of the only message of a row that is trained in full, with no template.
TEXT_ROLE = "text"


class Conversation(NamedTuple):
    """Messages and tool definitions, in the form that `apply_chat_template` takes."""

    messages: list[Message]
    tools: list[Json] | None = None

    @classmethod
    def of(cls, roles: Iterable[str], texts: Iterable[str]) -> "Conversation":
        return cls([{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)])

    @property
    def is_plain(self) -> bool:
        """Whether it has only roles and texts: no tools, tool calls or separate reasoning."""
        return not self.tools and all(len(message) == 2 for message in self.messages)

    def as_json(self) -> Json:
        return {"messages": self.messages, **({"tools": self.tools} if self.tools else {})}


class Rejection(NamedTuple):
    """Why a row can't be read as a conversation, and the start of its text."""

    reason: str
    preview: str
