"""Texts without case and spacing, and their runs of eight bytes, for finding text that recurs."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ragged

# A shingle is this many bytes of UTF-8: eight English letters, four Russian ones, or nearly three
# Korean or Chinese characters. That is a word or two in each, with no need to find the words.
SHINGLE_BYTES = 8
_WIDE_SPACES = "\xa0\u2009\u200b\u202f\u3000"


def folded(texts: Strings) -> Strings:
    texts = Strings(pc.utf8_lower(texts.array))
    if (found := np.flatnonzero(texts.holds_any(_WIDE_SPACES))).size:
        order = np.arange(len(texts))
        order[found] = len(texts) + np.arange(len(found))
        texts = Strings.chained([texts, texts.take(found).without(f"[{_WIDE_SPACES}]")]).take(order)
    is_space = texts.data <= ord(" ")
    offsets = texts.offsets - np.searchsorted(np.flatnonzero(is_space), texts.offsets)
    return Strings.from_bytes(Ragged(texts.data[~is_space], offsets))


def shingles(data: np.ndarray) -> NDArray[np.uint64]:
    """The shingle that starts at each byte, as a number. Zeros fill up the last ones."""
    padded = np.concatenate([data, np.zeros(SHINGLE_BYTES, np.uint8)])
    return np.ndarray(len(data), "<u8", padded, strides=(1,))
