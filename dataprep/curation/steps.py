"""What a curation step is."""

from typing import Protocol

from dataprep.core.rows import Rows


class Step(Protocol):
    """One change to a chunk, made in a worker before the chunk is tokenized.

    A step is a frozen dataclass, so that it can be sent to the workers. It returns as many rows as
    it gets, since the ledger lists them all: it leaves one out with `Rows.drop`, and records a
    change in `Rows.notes`.
    """

    def __call__(self, rows: Rows) -> Rows: ...
