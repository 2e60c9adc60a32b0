"""The folder holds nothing that was taken out, and `show` reads that from the input."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from tests.helpers import dialog, folder_bytes, random_pairs, write_csv, write_jsonl

SIGNED = "It ships today.\n\nBest regards,\nZelda Quill\nTanner Street"
OPTIONS = {"where": "customer <> 'Xavier'", "clean": "quotes,signatures", "exclude": "test.txt"}
TAKEN_OUT = ("Zelda", "Tanner", "Xavier", "hunter2", "Yolanda", "Wombat")


@pytest.fixture
def export(small_chunks):
    Path("test.txt").write_text("Which Wombat won the race in the end?")
    rows = [(*pair, "ana") for pair in random_pairs(120)]
    rows += [
        ("When?", SIGNED, "ana"),
        ("Thanks.\n\n> My password is hunter2", "Welcome.", "ana"),
        ("I am Xavier.", "Hello.", "Xavier"),
        ("Yolanda", "has", "too many", "cells"),
        ("Which Wombat won the race in the end?", "The first.", "ana"),
    ]
    return write_csv(Path("t.csv"), rows, ("question", "answer", "customer"))


def stored_text(folder):
    """Parquet is compressed, so its bytes would hide a word."""
    ledger = json.dumps(pq.read_table(folder / "ledger").to_pylist())
    return ledger + (folder / "manifest.json").read_text()


def set_aside(data):
    rows = dataprep.show(data.path, dropped=True) + dataprep.show(data.path, rejected=True)
    return [row["preview"] or "" for row in rows]


def changes(data):
    return [row["changes"] for row in dataprep.show(data.path, note="cleaned")]


def test_the_folder_and_the_page_hold_nothing_that_was_taken_out(export, build):
    data = build(export, html="page.html", **OPTIONS)
    dataprep.audit(export, tokenizer="bytes", html="audit.html", **OPTIONS)
    text = stored_text(data.path) + Path("page.html").read_text() + Path("audit.html").read_text()
    assert [word for word in TAKEN_OUT if word in text] == []
    assert "took out a signature" in text


def test_show_reads_it_from_the_input_while_that_is_unchanged(export, build):
    data = build(export, **OPTIONS)
    assert set_aside(data) == [
        "I am Xavier.",
        "Which Wombat won the race in the end?",
        "Yolanda,has,too many,cells",
    ]
    assert changes(data) == [
        ["message 2: took out a signature: Best regards, Zelda Quill Tanner Street"],
        ["message 1: took out quoted mail: > My password is hunter2"],
    ]
    export.write_bytes(export.read_bytes().replace(b"Zelda", b"Zelma"))
    assert set_aside(data) == [""] * 3
    export.unlink()
    assert changes(data) == [
        ["message 2: took out a signature"],
        ["message 1: took out quoted mail"],
    ]


def test_show_finds_a_dialog_whose_filter_is_not_stored(build, small_chunks):
    rows = [(n, role, "Text " * 9, "spam") for n in range(60) for role in ("user", "assistant")]
    rows += [(60, "user", "When?", "ok"), (60, "assistant", SIGNED, "ok")]
    path = write_csv(Path("t.csv"), rows, ("ticket", "role", "text", "kind"))
    data = build(path, dialog_column="ticket", where="kind = 'ok'", clean="signatures")
    assert changes(data) == [
        ["message 2: took out a signature: Best regards, Zelda Quill Tanner Street"]
    ]
    assert set_aside(data) == [("Text " * 9).strip()] * 60


def test_a_rejected_row_leaves_no_internal_note_behind(build):
    note = {"role": "assistant", "content": "Wombat", "private": True}
    path = write_jsonl(Path("t"), [{"messages": dialog("a", "b")}, {"messages": [note]}])
    assert "Wombat" not in stored_text(build(path).path)


def test_the_next_command_has_the_filter_or_refuses_to_run_without_it(export, cli):
    flags = ["--tokenizer", "bytes", "--where", OPTIONS["where"], "--json"]
    for command in ("audit", "build"):
        advised = json.loads(cli(command, export, *flags).out)["recommendation"]["command"]
        assert "Xavier" in advised
    advised = dataprep.report("t.prepared").to_dict()["recommendation"]["command"]
    before, run = folder_bytes("."), cli(*advised.split()[1:], "--overwrite")
    assert (run.code, "Put your filter in the place of" in run.err) == (2, True)
    assert folder_bytes(".") == before


@pytest.mark.parametrize("command", ["convert", "build"])
@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("Write to ana@example.com please,Done.\nAnd then?,No.\n", []),
        ("id,role,text\n1,ana@example.com,Hi\n", ["--dialog-column", "id"]),
        ("id,role,text\n1,ana@example.com,Hi\n", ["--dialog-column", "id", "--strict"]),
        ("ana@example.com,x,y\n1,2,3\n", []),
    ],
)
def test_an_error_leaves_out_what_is_redacted(content, flags, command, cli):
    Path("t.csv").write_text(content)
    flags = [*flags, "--tokenizer", "bytes"] if command == "build" else flags
    assert "ana@" in cli(command, "t.csv", *flags).err
    run = cli(command, "t.csv", *flags, "--redact", "email")
    assert (run.code, "ana@" in run.err, "[email]" in run.err) == (1, False, True)


PUBLIC = json.dumps({"messages": dialog("Refund?", "Yes.")})
NOTE = {"role": "assistant", "content": "Zelda cheats.", "private": True}
NOTED = json.dumps({"messages": [NOTE, *dialog("Refund?", "Yes.")]})


@pytest.mark.parametrize(
    "lines",
    [
        [PUBLIC, NOTED[:-9]],
        [NOTED, NOTED[: NOTED.index("private")]],
        [
            "messages",
            '"[[""user"", ""a""], [""bot"", ""b""]]"',
            '"' + NOTED.replace('"', '""') + '",1',
        ],
    ],
)
def test_a_broken_line_leaves_no_internal_note_in_the_folder(lines, build):
    Path("t").write_text("\n".join(lines) + "\n")
    with pytest.warns(dataprep.DataprepWarning, match="REJECTED"):
        assert "Zelda" not in stored_text(build("t").path)


def test_a_reason_holds_no_part_of_a_redacted_address(build):
    asked, answered = dialog("Refund?", "Yes.")
    weights = (1, "ask zelda.quill@example.org", "x" * 25 + " zelda.quill@example.org")
    rows = [{"messages": [asked, answered | {"weight": weight}]} for weight in weights]
    with pytest.warns(dataprep.DataprepWarning, match="REJECTED"):
        assert "zelda" not in stored_text(build(rows, redact="email").path)
