"""Refuse an output file that would take the place of something of the user's."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from dataprep.core.aliases import PathLike
from dataprep.core.conversation import Conversation
from dataprep.errors import UsageError

_HEAD_BYTES = 2**24
_PAGE_START = re.compile(rb"(?i)\s*<(!doctype html|html)")
_MESSAGE_KEYS = {
    "role",
    "content",
    "tool_calls",
    "reasoning_content",
    "name",
    "tool_call_id",
    "weight",
}


def _is_page(head: bytes) -> bool:
    return bool(_PAGE_START.match(head))


def _is_converted(head: bytes) -> bool:
    """Whether the first line is a conversation in `convert`'s own keys and spelling."""
    line = head.partition(b"\n")[0]
    try:
        row = json.loads(line)
        given = Conversation(row["messages"], row.get("tools"), row.get("chat_template_kwargs"))
        is_plain = all(_MESSAGE_KEYS.issuperset(message) for message in given.messages)
        return is_plain and json.dumps(given.as_json(), ensure_ascii=False).encode() == line
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


class Output(NamedTuple):
    """A file that a flag names. `is_of_kind` tells by its start whether the flag writes such."""

    path: Path
    flag: str
    kind: str
    is_of_kind: Callable[[bytes], bool]

    @classmethod
    def page(cls, path: PathLike) -> "Output":
        return cls(Path(path).expanduser(), "--html", "an HTML page", _is_page)

    @classmethod
    def conversations(cls, path: PathLike) -> "Output":
        return cls(Path(path).expanduser(), "--out", "a file that convert wrote", _is_converted)

    def holds_its_kind(self) -> bool:
        """An empty file counts, since a program may make one to get a free name."""
        with self.path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return not head or self.is_of_kind(head)

    def check(self, inputs: Iterable[Path] = ()) -> None:
        if not self.path.is_file():  # a device holds nothing to lose
            return
        for source in inputs:
            if self.path.samefile(source):
                raise UsageError(
                    f"{self.path} is also an input, so it stays untouched. Change {self.flag}."
                )
        if not self.holds_its_kind():
            raise UsageError(
                f"{self.path} exists, and is not {self.kind}, so it stays untouched. "
                f"Give {self.flag} another name."
            )
