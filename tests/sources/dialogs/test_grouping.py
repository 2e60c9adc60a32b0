"""Messages become the same dialogs wherever they stand: in any order, bucket or file."""

import json
import random
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepWarning
from dataprep.sources.dialogs import regrouping
from tests.helpers import printed_commands, read, read_texts, write_csv, write_jsonl

HEADER = ("ticket", "role", "text")


def interleaved(count):
    """Some dialogs' texts, in the order of their first messages, and the rows of their export."""
    generator = random.Random(0)
    tickets = [ticket for ticket in range(count) for _ in range(2 * generator.randint(1, 3))]
    generator.shuffle(tickets)
    dialogs, rows = {}, []
    for number, ticket in enumerate(tickets):
        texts = dialogs.setdefault(ticket, [])
        rows.append((ticket, ("user", "assistant")[len(texts) % 2], f"Message {number}"))
        texts.append(rows[-1][2])
    return list(map(tuple, dialogs.values())), rows


@pytest.fixture
def small_buckets(small_chunks, monkeypatch):
    monkeypatch.setattr(regrouping, "_BLOCK_BYTES", 20_000)


def test_dialogs_that_interleave_over_many_buckets(small_buckets):
    expected, rows = interleaved(400)
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    for path in (write_csv("t.csv", rows, HEADER), write_jsonl(Path("t.jsonl"), records)):
        assert read_texts(path, dialog_column="ticket") == (expected, [])


@pytest.mark.parametrize("files", [2, 40])
def test_dialogs_that_go_on_in_other_files(files, small_buckets, build):
    expected, rows = interleaved(200)
    size = -(-len(rows) // files)
    days = [write_csv(f"{n:02}.csv", rows[n * size :][:size], HEADER) for n in range(files)]
    options = {"dialog_column": "ticket", "dialog_ids": "global"}
    assert read_texts(days, **options) == (expected, [])
    shown = dataprep.show(build(days, **options).path, count=200)
    firsts = [int(texts[0].split()[1]) for texts in expected]
    assert [(row["file"], row["line"]) for row in shown] == [
        (days[first // size], first % size + 2) for first in firsts
    ]


def test_an_id_in_two_files_is_refused_with_a_command_for_each_meaning(cli):
    for name in "ab":
        write_csv(f"{name}.csv", [(1, "user", f"{name}?"), (1, "assistant", f"{name}.")], HEADER)
    run = cli("convert", "a.csv", "b.csv", "--dialog-column", "ticket", "--out", "out.jsonl")
    assert 'b.csv, line 2: this "ticket" is also in a.csv, line 2' in run.err
    lengths = []
    for command in printed_commands(run):
        assert cli(*command, "--overwrite").code == 0
        lines = Path("out.jsonl").read_text().splitlines()
        lengths.append([len(json.loads(line)["messages"]) for line in lines])
    assert lengths == [[4], [2, 2]]


def test_a_validation_file_may_number_its_own_dialogs(build):
    for name in ("train", "val"):
        write_csv(f"{name}.csv", [(1, "user", name), (1, "assistant", "b")], HEADER)
    data = build("train.csv", val_file="val.csv", dialog_column="ticket", dedupe=True)
    assert data.report().to_dict()["examples"] == {"train": 1, "validation": 1}


def test_a_dialog_over_the_size_limit_is_rejected_alone(small_buckets):
    rows = [(1, "user", "long " * 40), (1, "assistant", "b")] * 300
    path = write_csv("t.csv", [*rows, (2, "user", "a"), (2, "assistant", "b")], HEADER)
    texts, [(line, reason)] = read_texts(path, dialog_column="ticket", max_row_mib=0.01)
    assert (texts, line, reason.startswith("larger than")) == ([("a", "b")], 2, True)


@pytest.mark.parametrize(
    ("column", "shown", "hidden"),
    [("public", "TRUE", "FALSE"), ("Is Private", "", "1"), ("internal", "no", "yes")],
)
def test_internal_notes_are_left_out(column, shown, hidden):
    rows = [(1, "user", "a", shown), (1, "assistant", "Note", hidden), (1, "assistant", "b", shown)]
    path = write_csv("t.csv", [*rows, (2, "auditor", "Note", hidden)], (*HEADER, column))
    assert read_texts(path, dialog_column="ticket") == ([("a", "b")], [])
    with pytest.warns(
        DataprepWarning, match=f'left out 2 messages marked as private by "{column}"'
    ):
        counts = dataprep.convert(path, out="out.jsonl", dialog_column="ticket")["rows"]
    assert (counts["read"], counts["kept"], counts["dropped"]) == (2, 1, 1)
    assert read_texts(path, dialog_column="ticket", ignore_column=column)[0] == [("a", "Note\nb")]


def test_a_message_with_a_partial_weight_rejects_its_dialog():
    rows = [(n, *turn) for n in range(300) for turn in (("user", "a", 1), ("assistant", "b", 1))]
    rows[-1] = (*rows[-1][:3], 0.5)
    dialogs, [(line, reason)] = read(
        write_csv("t", rows, (*HEADER, "weight")), dialog_column="ticket"
    )
    assert (len(dialogs), line, "in full or not at all" in reason) == (299, 600, True)
