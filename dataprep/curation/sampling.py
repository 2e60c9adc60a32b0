"""Choose rows by their hashes, so that no choice depends on the order of rows or on the workers."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Mask
from dataprep.core.rows import Rows
from dataprep.curation.hashing import Hashes, hash_texts, lottery_tickets


def beyond_sample(hashes: Hashes, among: Mask, size: int) -> Mask:
    """All but `size` of the rows `among`."""
    rows, is_beyond = np.flatnonzero(among), among.copy()
    is_beyond[rows[np.argsort(lottery_tickets(hashes[rows], salt=1))[:size]]] = False
    return is_beyond


@dataclass(frozen=True)
class HoldOut:
    """Sends a share of the rows to validation, by the hash of their --split-by cell, or else of
    their first user message. Rows that have that in common land on one side, and stay there when
    rows are added."""

    share: float
    name: str = "--val-size"

    def __call__(self, rows: Rows) -> Rows:
        turns, is_read = rows.turns, rows.turns.roles.lengths > 0
        prompts = turns.texts.take(turns.first_prompts[is_read])
        in_validation = np.zeros(len(rows), bool)
        in_validation[is_read] = hash_texts(prompts) < np.uint64(self.share * 2**64)
        if rows.groups is not None:
            named = np.flatnonzero(rows.groups.byte_counts > 0)
            names = Strings(pc.utf8_lower(rows.groups.take(named).array))
            in_validation[named] = hash_texts(names) < np.uint64(self.share * 2**64)
        return replace(rows, in_validation=in_validation)
