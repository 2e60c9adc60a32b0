"""One chunk of input as conversations, held by column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dataprep.core.arrays import Strings
from dataprep.core.conversation import TEXT_ROLE, Conversation, Rejection
from dataprep.core.ragged import Ints, Ragged

Roles = tuple[str, ...]
# How to make one text of a row: fixed text, and messages by their place.
Form = Sequence[str | int]
# A role is stored as its place here. Row hashes depend on the first four, which never change.
ROLE_NAMES = ("system", "user", "assistant", "tool", TEXT_ROLE)
SYSTEM, USER, ASSISTANT, TOOL, TEXT = range(5)
NO_ROW = -1


class Said(NamedTuple):
    """Messages on their way into `Turns`. Each has a row that owns it, or `NO_ROW`."""

    owners: Ints
    roles: Ints
    texts: Strings

    @classmethod
    def of(cls, conversations: Mapping[int, Conversation]) -> "Said":
        messages = [message for own in conversations.values() for message in own.messages]
        counts = np.array([len(own.messages) for own in conversations.values()], np.int64)
        return cls(
            np.repeat(np.array(list(conversations), np.int64), counts),
            np.array([ROLE_NAMES.index(message["role"]) for message in messages], np.int8),
            Strings.of([message["content"] for message in messages]),
        )


@dataclass(frozen=True)
class Turns:
    """The role and the text of each message of some rows. `roles.offsets` divides both."""

    roles: Ragged
    texts: Strings

    @classmethod
    def gather(cls, count: int, parts: Sequence[Said]) -> "Turns":
        """`count` rows, each with its messages in the order that they are given."""
        owners = np.concatenate([part.owners for part in parts])
        order = np.argsort(owners, kind="stable")[np.count_nonzero(owners == NO_ROW) :]
        roles = np.concatenate([part.roles for part in parts], dtype=np.int8)[order]
        return cls(
            Ragged.from_lengths(roles, np.bincount(owners[order], minlength=count)),
            Strings.chained(part.texts for part in parts).take(order),
        )

    def __len__(self) -> int:
        return len(self.roles.offsets) - 1

    def roles_of(self, row: int) -> Roles:
        return tuple(ROLE_NAMES[code] for code in self.roles.row(row).tolist())

    def texts_of(self, row: int) -> tuple[str, ...]:
        return tuple(self.texts[index] for index in range(*self.roles.offsets[row : row + 2]))

    def sum_by_row(self, values: np.ndarray, kind: type = np.int64) -> np.ndarray:
        """From a value for each message."""
        sums: np.ndarray = np.zeros(len(values) + 1, kind)
        np.cumsum(values, out=sums[1:], dtype=kind)
        return np.diff(sums[self.roles.offsets])

    @cached_property
    def by_roles(self) -> dict[Roles, Ints]:
        """The rows of each pattern of roles, in order, but for those with no messages."""
        buffers = [None, *map(pa.py_buffer, (self.roles.offsets, self.roles.values))]
        patterns = pa.Array.from_buffers(pa.large_binary(), len(self), buffers)
        numbers = patterns.dictionary_encode().indices.to_numpy()
        order = np.argsort(numbers, kind="stable")
        groups = (order[a:b] for a, b in pairwise([0, *np.cumsum(np.bincount(numbers))]))
        return {roles: rows for rows in groups if (roles := self.roles_of(rows[0]))}

    def filled(self, forms: Mapping[Roles, Form]) -> Strings:
        """A text for each row, by the form of its roles. With no form, it is empty."""
        counts = np.zeros(len(self), np.int64)
        for roles, form in forms.items():
            counts[self.by_roles[roles]] = len(form)
        pieces = Ragged.from_lengths(np.empty(counts.sum(), np.int64), counts)
        fixed: dict[str, int] = {}
        for roles, form in forms.items():
            rows = self.by_roles[roles]
            is_message = np.array([isinstance(piece, int) for piece in form])
            places = np.array(
                [
                    fixed.setdefault(p, len(self.texts) + len(fixed)) if isinstance(p, str) else p
                    for p in form
                ]
            )
            slots = pieces.offsets[rows, None] + np.arange(len(form))
            pieces.values[slots] = places + self.roles.offsets[rows, None] * is_message
        return Strings.chained([self.texts, Strings.of(list(fixed))]).joined(pieces)

    @cached_property
    def openings(self) -> Ints:
        """Where each row's first user message is among the texts, or else its first message."""
        places = self.roles.offsets[:-1].copy()
        for roles, rows in self.by_roles.items():
            places[rows] += roles.index("user") if "user" in roles else 0
        return places


@dataclass
class Rows:
    """In input order. Plain rows are only their turns, and a rejected row has none."""

    file: str
    # What a position counts: "line", or "row" where the format has no lines.
    unit: str
    lines: Sequence[int]
    last_lines: Sequence[int]
    turns: Turns
    rich: dict[int, Conversation] = field(default_factory=dict)
    rejected: dict[int, Rejection] = field(default_factory=dict)
    swallowing: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.turns)

    def place(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"

    def conversation(self, row: int) -> Conversation:
        if row in self.rich:
            return self.rich[row]
        pairs = zip(self.turns.roles_of(row), self.turns.texts_of(row), strict=True)
        return Conversation([{"role": role, "content": text} for role, text in pairs])

    def conversations(self) -> Iterator[Conversation]:
        said = zip(self.turns.roles.values.tolist(), self.turns.texts.decoded, strict=True)
        messages = [{"role": ROLE_NAMES[role], "content": text} for role, text in said]
        for row, (start, end) in enumerate(pairwise(self.turns.roles.offsets.tolist())):
            if row not in self.rejected:
                yield self.rich.get(row) or Conversation(messages[start:end])
