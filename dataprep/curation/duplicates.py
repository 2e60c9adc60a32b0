"""Find the rows that repeat an earlier row exactly."""

import numpy as np

from dataprep.core.ragged import Mask
from dataprep.curation.hashing import Hashes


def find_duplicates(hashes: Hashes, is_live: Mask) -> Mask:
    rows, is_repeat = np.flatnonzero(is_live), is_live.copy()
    is_repeat[rows[np.unique(hashes[rows], return_index=True)[1]]] = False
    return is_repeat
