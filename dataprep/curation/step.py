"""What a curation step is."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from dataprep.core.ragged import Mask
from dataprep.core.rows import Rows


class Step(Protocol):
    """One change to a chunk, made in a worker before the chunk is tokenized.

    A step is a frozen dataclass, so that it can be sent to the workers. It returns as many rows as
    it gets, since the ledger lists them all: it leaves one out with `Rows.drop`, and records a
    change in `Rows.notes`.
    """

    @property
    def name(self) -> str:
        """What the report calls it, which is mostly its flag."""

    def __call__(self, rows: Rows) -> Rows: ...


class Rewriting(Step, Protocol):
    """A step that changes the messages' text."""

    def rewrite(self, text: str) -> str: ...


@dataclass(frozen=True)
class Drop:
    """Drops those rows of one chunk that a pass over the whole input has chosen."""

    name: str
    reason: str
    # A bit for each row. A list of millions of rows would take 64 times the memory.
    chosen: bytes

    @classmethod
    def of(cls, name: str, reason: str, chosen: Mask) -> "Drop":
        return cls(name, reason, np.packbits(chosen).tobytes())

    def __call__(self, rows: Rows) -> Rows:
        bits = np.unpackbits(np.frombuffer(self.chosen, np.uint8))
        return rows.drop(np.flatnonzero(bits), self.reason)


@dataclass(frozen=True)
class Settle:
    """Comes first in a later pass over a chunk, and spares the slow steps most of its rows."""

    # A bit for each row.
    settled: bytes
    name: str = "settled rows"

    @classmethod
    def of(cls, is_settled: Mask) -> "Settle":
        return cls(np.packbits(is_settled).tobytes())

    def __call__(self, rows: Rows) -> Rows:
        bits = np.unpackbits(np.frombuffer(self.settled, np.uint8), count=len(rows))
        return replace(rows, is_settled=bits.view(bool))
