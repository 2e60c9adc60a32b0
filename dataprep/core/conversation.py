"""What passes between the stages."""

from typing import NamedTuple

from dataprep.core.aliases import Json

Message = Json

# The role of the only message of a row that is trained in full, with no template.
TEXT_ROLE = "text"


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[Json] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether roles and contents are all there is to it."""
        return not self.tools and all(len(message) == 2 for message in self.messages)

    def as_json(self) -> Json:
        return {"messages": self.messages, **({"tools": self.tools} if self.tools else {})}


class Rejection(NamedTuple):
    reason: str
    preview: str
