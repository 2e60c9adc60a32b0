"""What passes between the stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Message = dict[str, Any]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

IGNORED_LABEL = -100
SPLITS = ("train", "validation")
# The role of the only message of a row that is trained in full, with no template.
TEXT_ROLE = "text"


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether roles and contents are all there is to it."""
        return not self.tools and all(len(message) == 2 for message in self.messages)

    def as_json(self) -> dict[str, Any]:
        return {"messages": self.messages, **({"tools": self.tools} if self.tools else {})}


class Rejection(NamedTuple):
    reason: str
    preview: str


class Ragged(NamedTuple):
    """Rows of unequal length in one buffer: row i is values[offsets[i]:offsets[i + 1]]."""

    values: Ints
    offsets: Ints

    @classmethod
    def from_lengths(cls, values: Ints, lengths: Ints | Sequence[int]) -> "Ragged":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def of(cls, rows: Sequence[Ints]) -> "Ragged":
        values = np.concatenate(rows, dtype=np.int32) if rows else np.empty(0, np.int32)
        return cls.from_lengths(values, [len(row) for row in rows])

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def row(self, index: int) -> Ints:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take(self, rows: Ints) -> "Ragged":
        """Gather rows. Neighbours move as one slice, so taking nearly all costs one copy."""
        starts, ends = self.offsets[rows], self.offsets[rows + 1]
        lengths = ends - starts
        breaks = np.flatnonzero(starts[1:] != ends[:-1]) + 1
        if not len(rows):
            return Ragged.of([])
        if len(breaks) * 64 > lengths.sum():  # runs this short are cheaper by index than by slice
            taken = Ragged.from_lengths(self.values, lengths)
            index = np.repeat(starts - taken.offsets[:-1], lengths) + np.arange(taken.offsets[-1])
            return Ragged(self.values[index], taken.offsets)
        runs = zip(
            starts[np.r_[0, breaks]].tolist(), ends[np.r_[breaks - 1, -1]].tolist(), strict=True
        )
        slices = [self.values[start:end] for start, end in runs]
        return Ragged.from_lengths(np.concatenate(slices) if len(breaks) else slices[0], lengths)

    def occurrences(self, value: int) -> Ints:
        """How often a value occurs in each row."""
        return np.diff(np.searchsorted(np.flatnonzero(self.values == value), self.offsets))


class Outcome(IntEnum):
    KEPT = 0
    TRUNCATED = 1
    DROPPED = 2
    REJECTED = 3


class Note(IntFlag):
    """What happened to a row, or was seen in it. Stored in the ledger, so values never change."""

    TURNS_DROPPED = 1
    PROMPT_CUT = 2
    ANSWER_CUT = 4
    SPLIT = 8
    SPECIAL_TEXT = 16
    CONTENT_DISCARDED = 32
    MOJIBAKE = 64
    SWALLOWED_ROWS = 128


@dataclass
class EncodedRows:
    """One chunk as tokens. `owners`, `input_ids` and `labels` have an entry for each example;
    the other arrays one for each input row, with lengths taken before truncation."""

    owners: Ints
    input_ids: Ragged
    labels: Ragged
    outcomes: Ints
    notes: Ints
    lengths: Ints
    answer_lengths: Ints
    unknown_tokens: Ints
    reasons: dict[int, str]
    reference_rows: int = 0
    redone: bool = False
