"""Drop the rows that repeat an earlier row exactly."""

from dataclasses import dataclass

import numpy as np

from dataprep.core.ragged import Ints
from dataprep.core.rows import Rows
from dataprep.curation.hashing import Hashes


@dataclass(frozen=True)
class DropDuplicates:
    """The step for one chunk. `repeats` are its rows that `find_duplicates` named."""

    repeats: Ints

    def __call__(self, rows: Rows) -> Rows:
        return rows.drop(self.repeats, "an exact duplicate of an earlier row")


def find_duplicates(chunks: list[Hashes]) -> list[DropDuplicates]:
    """A step for each chunk, from the row hashes of all of them."""
    hashes = np.concatenate([np.empty(0, np.uint64), *chunks])
    is_repeat = hashes != 0  # a rejected row's hash is 0
    is_repeat[np.unique(hashes, return_index=True)[1]] = False
    edges = np.cumsum([len(chunk) for chunk in chunks])[:-1]
    return [DropDuplicates(np.flatnonzero(part)) for part in np.split(is_repeat, edges)]
