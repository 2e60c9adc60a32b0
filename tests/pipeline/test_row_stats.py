"""What the ledger says of a row's text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep.core.arrays import Strings
from dataprep.pipeline import ledger_columns


@pytest.mark.parametrize("misread_as", ["cp1251", "cp1252"])
@settings(max_examples=200)
@given(parts=st.lists(st.tuples(st.text("яЁёсР€é한 a", max_size=4), st.booleans()), max_size=4))
def test_the_mojibake_screen_hides_no_match(misread_as, parts):
    texts = [t.encode().decode(misread_as, "replace") if garble else t for t, garble in parts]
    strings = Strings.of(texts)
    assert (
        ledger_columns._is_garbled(strings).tolist()
        == strings.matches(ledger_columns._MOJIBAKE).tolist()
    )
