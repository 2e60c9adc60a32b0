"""Notes and test rows are left out under their less usual names, and look-alikes stay."""

import json
from pathlib import Path

import pytest

from dataprep import DataprepError
from dataprep.sources.splits import splits_of
from tests.helpers import converted, read_texts, write_csv, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")


@pytest.mark.parametrize(
    ("name", "plain", "note"),
    [
        ("IsPublished", True, False),
        ("type", "comment", "note"),
        ("metadata.private", False, True),
        ("metadata", {"private": False}, {"private": True}),
    ],
)
def test_a_note_is_left_out_of_a_list_and_of_an_export(name, plain, note):
    turns = [("user", "Q", plain), ("assistant", "N", note), ("assistant", "A", plain)]
    messages = [{"role": role, "content": text, name: mark} for role, text, mark in turns]
    rows = [(1, role, text, json.dumps(mark).strip('"')) for role, text, mark in turns]
    export = write_csv("t.csv", rows, ("ticket", "role", "text", name))
    assert read_texts([{"messages": messages}]) == ([("Q", "A")], [])
    assert read_texts(export, dialog_column="ticket") == ([("Q", "A")], [])


@pytest.mark.parametrize(
    ("name", "kept", "left_out"),
    [
        ("subset", ["train", "test-prep", "testing"], ["test"]),
        ("set", ["train"], ["Test"]),
        ("fold", ["0", "1"], ["test"]),
        ("is_test", [False], [True]),
        ("metadata", [{"private": False}], [{"private": True}]),
        ("type", ["note", "internal"], []),
        ("published", [False], []),
        ("document", ["doc-17", "User guide.pdf"], []),
    ],
)
def test_marked_pairs(name, kept, left_out):
    records = [{"question": "kept", "answer": "a", name: value} for value in kept]
    records += [{"question": "left out", "answer": "a", name: value} for value in left_out]
    rows = converted(write_jsonl(Path("t.jsonl"), records))
    assert [row["messages"][0]["content"] for row in rows] == ["kept"] * len(kept)


@pytest.mark.parametrize(("name", "value"), [("document", "We open at nine."), ("weights", 0.5)])
def test_a_document_and_weights_bear_on_training(name, value):
    with pytest.raises(DataprepError, match=f"--ignore-column {name}"):
        read_texts([{"question": "q", "answer": "a", name: value}])


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train_unit_tests", "train"),
        ("train_unit_test", "train"),
        ("training-test-cases", "train"),
        ("training_data_test", "test"),
        ("faq_test", "test"),
    ],
)
def test_a_training_file_may_be_about_tests(name, split):
    assert splits_of([Path("train.jsonl"), Path(f"{name}.jsonl")]) == ["train", split]


def test_convert_names_the_column_that_marks_test_rows(cli):
    write_csv("t.csv", [("q", "a", "train"), ("r", "a", "test")], ("question", "answer", "fold"))
    assert '"fold" says test' in cli("convert", "t.csv").err
