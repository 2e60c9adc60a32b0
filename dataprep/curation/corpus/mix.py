"""Meet each source's share of the trained tokens, by sampling down and repeating up."""

from dataclasses import dataclass, replace

import numpy as np

from dataprep.core import reasons
from dataprep.core.codes import Note
from dataprep.core.ragged import Ints
from dataprep.core.rows import Rows
from dataprep.curation.hashing import Hashes, lottery_tickets


def targets(shares: list[float | None], available: list[int]) -> list[float]:
    """Each source's trained tokens. The total stays what the sources have together. Those with no
    share divide the rest by their sizes."""
    total = sum(available)
    rest = 1 - sum(share or 0 for share in shares)
    unshared = sum(size for share, size in zip(shares, available, strict=True) if share is None)
    return [
        total * (share if share is not None else rest * size / max(unshared, 1))
        for share, size in zip(shares, available, strict=True)
    ]


def copies_for(tokens: Ints, hashes: Hashes, target: float) -> Ints:
    """How often to store each row. No row is stored twice more than another."""
    times, rest = divmod(round(target), int(tokens.sum(dtype=np.int64)))
    copies = np.full(len(tokens), times, np.int32)
    waiting = np.argsort(lottery_tickets(hashes, salt=2))
    # Rows are taken in random order. After one that is too long, shorter ones fill the gap.
    while len(waiting := waiting[tokens[waiting] <= rest]):
        taken = waiting[np.cumsum(tokens[waiting], dtype=np.int64) <= rest]
        copies[taken] += 1
        rest, waiting = rest - int(tokens[taken].sum(dtype=np.int64)), waiting[len(taken) :]
    others = np.flatnonzero(copies == times)
    if len(others) and (2 * rest > tokens[others].min() or not copies.any()):
        copies[others[tokens[others].argmin()]] += 1
    return copies


@dataclass(frozen=True)
class Mix:
    """The step for one chunk."""

    copies: Ints
    name: str = "shares"

    def __call__(self, rows: Rows) -> Rows:
        rows = rows.drop(np.flatnonzero(self.copies == 0), reasons.BEYOND_SHARE)
        return replace(rows.noted(self.copies > 1, Note.REPEATED), copies=self.copies)
