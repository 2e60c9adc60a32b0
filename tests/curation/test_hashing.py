"""The hashes that prepared folders depend on."""

import numpy as np

from dataprep.curation import hashing
from dataprep.curation.corpus.split import Openings, split_rows
from tests.helpers import dialog, rows_of


def test_hashes_are_those_that_format_1_stores():
    after_a_tool = [{"role": "tool", "content": ""}, {"role": "assistant", "content": "c"}]
    rows = rows_of(
        dialog("где", "b", system="s") + after_a_tool,
        [{"role": "text", "content": "plain"}],
        dialog("a", "b"),
    )
    row_hashes, prompt_hashes = hashing.hash_rows(rows)
    assert row_hashes.tolist() == [
        10453808959627926431,
        8762435666345962719,
        9624851023628339573,
    ]
    assert prompt_hashes.tolist() == [13634310572400488770, 0, 10597708930584896702]


def test_no_release_moves_a_row_across_the_split():
    rows = rows_of(*(dialog(str(number), "b", system="s") for number in range(12)), [])
    is_live, every = np.arange(13) < 12, np.ones(13, bool)
    split = split_rows(Openings.of(rows), is_live, ~every, every, 0.5)
    assert np.flatnonzero(split.in_validation & is_live).tolist() == [0, 1, 3, 7, 8, 9, 11]
