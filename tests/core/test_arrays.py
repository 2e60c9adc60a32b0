import sys

import numpy as np

from dataprep.core.arrays import Strings, as_binary, surround
from dataprep.core.ragged import Ragged


def test_surround_puts_ids_around_each_row():
    def as_lists(rows):
        return [rows.row(index).tolist() for index in range(len(rows.lengths))]

    ids = Ragged.from_lengths(np.array([1, 2, 3], np.int32), [2, 0, 1])
    seven = np.array([7], np.int32).tobytes()
    assert as_lists(surround(ids, seven, seven * 2)) == [[7, 1, 2, 7, 7], [7, 7, 7], [7, 3, 7, 7]]
    assert as_lists(surround(ids, as_binary(ids).take([2, 0, 1]))) == [[3, 1, 2], [1, 2], [3]]
    assert as_lists(surround(Ragged.of([]), seven)) == []


def test_stripping_is_pythons_for_every_character():
    codes = (code for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    texts = [f"{char}a{char}" for char in map(chr, codes)]
    assert Strings.of(texts).stripped().decoded == [text.strip() for text in texts]
