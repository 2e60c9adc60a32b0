"""Internal notes inside a list of messages."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep.core.codes import Note
from dataprep.options.declarations import ReadOptions
from dataprep.sources.mapping.privacy import is_private, private_columns
from dataprep.sources.open import open_inputs
from tests.helpers import dialog, read_texts, write_jsonl

ASKED, ANSWERED = dialog("Refund?", "Yes.")
NOTE = {"role": "assistant", "content": "Check for fraud."}
PRIVATE = {"private": True}
CALL = {"role": "assistant", "tool_calls": [{"name": "find", "arguments": {}}]}
RESULT = {"role": "tool", "content": "Paid."}


def outcome(*messages, **options):
    path = write_jsonl(Path("data"), [{"messages": list(messages)}] * 2)
    texts, rejected = read_texts(path, **options)
    return texts[0] if texts else rejected[0][1]


@pytest.mark.parametrize(
    "mark",
    [
        *({"public": False}, {"isPublic": "FALSE"}, {"Public": 0}, {"public": "ЛОЖЬ"}),
        *(PRIVATE, {"is_private": "yes"}, {"isInternal": 1.0}, {"internal": True, "role": "note"}),
        *({"comment.public": False}, {"Public": "Private"}, {"public": "아니오"}),
        *({"Private": "x"}, {"private": -1}, {"visibility": "Internal"}),
    ],
)
def test_a_note_is_left_out(mark):
    assert outcome(ASKED, NOTE | mark, ANSWERED) == ("Refund?", "Yes.")


@pytest.mark.parametrize(
    "record",
    [
        {"public": True},
        {"public": ""},
        {"public": None},
        {"private": "no"},
        {"pub": 0},
        {"visibility": "private"},
        {"visibility": 1},
        {"public": "x"},
    ],
)
def test_what_marks_no_note(record):
    assert not is_private(record)


def test_the_names_that_bear_on_it():
    names = ["internal_id", "Is Public", "publication", "private"]
    assert private_columns(names) == ["Is Public", "private"]


def test_a_note_in_parquet_is_left_out_and_counted():
    messages = [ASKED | {"private": False}, NOTE | PRIVATE, ANSWERED]
    records = [{"messages": messages}, {"messages": [ASKED, ANSWERED]}]
    pq.write_table(pa.Table.from_pylist(records), "data.parquet")
    assert read_texts("data.parquet") == ([("Refund?", "Yes.")] * 2, [])
    with open_inputs("data.parquet", ReadOptions()) as dataset:
        notes = [chunk.read().notes.tolist() for _, chunk, _ in dataset.chunks()]
    assert notes == [[Note.MESSAGES_LEFT_OUT, 0]]


def test_ignore_column_switches_a_mark_off():
    marked = NOTE | {"isInternal": True}
    assert outcome(ASKED, marked, ignore_column=["isinternal"]) == ("Refund?", NOTE["content"])


def test_a_private_exchange_takes_its_prompt_along():
    hidden = {"input": "Is he a cheat?", "output": "Perhaps.", **PRIVATE}
    assert outcome(hidden, {"input": "Refund?", "output": "Yes."}) == ("Refund?", "Yes.")


def test_a_private_call_and_its_private_result_both_go():
    texts = outcome(ASKED, CALL, RESULT, CALL | PRIVATE, RESULT | PRIVATE, ANSWERED)
    assert texts == ("Refund?", "", "Paid.", "Yes.")


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([ASKED, NOTE | PRIVATE], "no assistant message"),
        ([ASKED, ANSWERED | {"weight": 0}, ASKED, NOTE | PRIVATE], "every answer"),
        ([ASKED, ANSWERED, ASKED | PRIVATE, NOTE], "a prompt is marked private"),
        ([ASKED, CALL | PRIVATE, RESULT, ANSWERED], "a tool call is marked private"),
        ([ASKED, CALL, RESULT | PRIVATE, ANSWERED], "a tool's result is marked private"),
    ],
)
def test_a_dialog_that_needs_its_note_is_rejected(messages, reason):
    assert outcome(*messages).startswith(reason)
