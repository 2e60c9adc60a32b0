from dataclasses import replace

import numpy as np

from dataprep.core.conversation import Conversation, Rejection
from tests.helpers import dialog, rows_of
from tests.sources.test_reading import WITH_TOOLS


def test_conversations_come_back_as_they_went_in():
    thinking = [*dialog("a"), {"role": "assistant", "content": "b", "reasoning_content": "c"}]
    given = [Conversation(dialog("a", "b")), Conversation(**WITH_TOOLS), Conversation(thinking)]
    rows = rows_of(*given)
    assert list(rows.conversations()) == [rows.conversation(row) for row in range(3)] == given


def test_a_row_keeps_its_first_reason():
    rows = replace(rows_of([], dialog("a", "b"), dialog("c", "d")), rejected={0: Rejection("", "")})
    rows = rows.drop(np.array([1]), "first").drop(np.arange(3), "second")
    assert rows.dropped == {1: "first", 2: "second"}
