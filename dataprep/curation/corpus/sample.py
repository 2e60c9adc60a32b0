"""Choose rows by their hashes, so that no choice depends on the order of rows or on the workers."""

import numpy as np

from dataprep.core.ragged import Mask
from dataprep.curation.hashing import Hashes, lottery_tickets


def beyond_sample(hashes: Hashes, among: Mask, size: int) -> Mask:
    """All but `size` of the rows `among`."""
    rows, is_beyond = np.flatnonzero(among), among.copy()
    is_beyond[rows[np.argsort(lottery_tickets(hashes[rows], salt=1))[:size]]] = False
    return is_beyond
