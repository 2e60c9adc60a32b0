"""Find the rows that repeat an earlier row exactly."""

import numpy as np

from dataprep.core.ragged import Mask
from dataprep.curation.hashing import Hashes


def find_duplicates(hashes: Hashes, is_live: Mask) -> Mask:
    # Finding each hash's first row takes four times the memory of a sort, so that is done only
    # for the hashes that recur.
    ordered = np.sort(hashes)
    recurring = ordered[1:][ordered[1:] == ordered[:-1]]
    is_repeat = np.zeros(len(hashes), bool)
    if len(recurring):
        found = recurring.take(np.searchsorted(recurring, hashes), mode="clip") == hashes
        rows = np.flatnonzero(found & is_live)
        is_repeat[rows] = True
        is_repeat[rows[np.unique(hashes[rows], return_index=True)[1]]] = False
    return is_repeat
