"""Choose rows by their hashes, so that no choice depends on the order of rows or on the workers."""

from dataclasses import dataclass, replace

import numpy as np

from dataprep.core.rows import Rows
from dataprep.curation.hashing import hash_texts


@dataclass(frozen=True)
class HoldOut:
    """Sends a share of the rows to validation, by the hash of the first user message alone. Rows
    that begin alike land on one side, and stay there when rows are added."""

    share: float

    def __call__(self, rows: Rows) -> Rows:
        turns, is_read = rows.turns, rows.turns.roles.lengths > 0
        prompts = turns.texts.take(turns.first_prompts[is_read])
        in_validation = np.zeros(len(rows), bool)
        in_validation[is_read] = hash_texts(prompts) < np.uint64(self.share * 2**64)
        return replace(rows, in_validation=in_validation)
