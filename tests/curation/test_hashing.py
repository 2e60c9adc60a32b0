"""What the ledger says of a row's text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep.core.arrays import Strings
from dataprep.curation import hashing
from tests.helpers import dialog, rows_of


def test_hashes_are_those_that_format_1_stores():
    after_a_tool = [{"role": "tool", "content": ""}, {"role": "assistant", "content": "c"}]
    rows = rows_of(
        dialog("где", "b", system="s") + after_a_tool,
        [{"role": "text", "content": "plain"}],
        dialog("a", "b"),
    )
    found = hashing.traits_of(rows)
    assert found.row_hashes.tolist() == [
        10453808959627926431,
        8762435666345962719,
        9624851023628339573,
    ]
    assert found.prompt_hashes.tolist() == [13634310572400488770, 0, 10597708930584896702]


def test_no_release_moves_a_row_across_the_split():
    rows = rows_of(*(dialog(str(number), "b", system="s") for number in range(12)), [])
    assert np.flatnonzero(hashing.in_validation(rows, 0.5)).tolist() == [0, 1, 3, 7, 8, 9, 11]


@pytest.mark.parametrize("misread_as", ["cp1251", "cp1252"])
@settings(max_examples=200)
@given(parts=st.lists(st.tuples(st.text("яЁёсР€é한 a", max_size=4), st.booleans()), max_size=4))
def test_the_mojibake_screen_hides_no_match(misread_as, parts):
    texts = [t.encode().decode(misread_as, "replace") if garble else t for t, garble in parts]
    strings = Strings.of(texts)
    assert hashing._is_garbled(strings).tolist() == strings.matches(hashing._MOJIBAKE).tolist()
