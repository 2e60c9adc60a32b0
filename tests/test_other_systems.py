"""The branches for Windows, and for a system on which an engine doesn't load, by simulation."""

import errno
import io
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path, PurePath
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from typer import core as typer_core

import dataprep
from dataprep import DataprepError
from dataprep.cli.main import main
from dataprep.core.reasons import Reason
from dataprep.store import files
from dataprep.support import processes
from dataprep.support.wording import shell_word
from tests import tiny, windows
from tests.helpers import (
    SAMPLES,
    folder_bytes,
    python,
    random_pairs,
    read_texts,
    stored,
    write_csv,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation is for Linux")


@pytest.fixture
def on_windows(monkeypatch):
    monkeypatch.setattr(files, "_RENAME_PAUSES", (0, 0))
    return windows.simulate(monkeypatch)


def test_a_build_has_the_same_bytes_and_leaves_nothing(build, monkeypatch):
    pairs = random_pairs(30)
    on_linux = folder_bytes(build(pairs, val_size=0.2).path)
    windows.simulate(monkeypatch)
    first = build(pairs, out="out")
    first.report().to_dict()
    dataprep.show("out", row=0)
    assert folder_bytes(build(pairs, out="out", val_size=0.2, overwrite=True).path) == on_linux
    assert os.listdir() == ["out"]


def test_audit_and_convert_delete_their_temporary_files(cli, on_windows, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    given = (SAMPLES / "support_en.csv").read_bytes()
    assert cli("audit", "-", "--tokenizer", "bytes", stdin=given).code == 0
    for _ in range(2):
        assert cli("convert", "-", "--out", "rows.jsonl", "--overwrite", stdin=given).code == 0
    assert list(Path("temporary").glob("*dataprep*")) == []


def test_an_error_in_mid_pass_is_not_hidden_by_an_open_copy(build, small_chunks, on_windows):
    with pytest.raises(DataprepError, match="--max-len"):
        build([("a" * 999, "b"), *random_pairs(200)], max_len=64, overflow="error")


def test_a_loaded_folder_is_replaced_only_once_it_is_let_go(build, on_windows):
    pairs = random_pairs(5)
    dataset = build(pairs, out="out").dataset()
    old = folder_bytes("out")
    with pytest.raises(DataprepError, match=r"out: Access is denied \(a program may have it open"):
        build(pairs[:3], out="out", overwrite=True)
    assert folder_bytes("out") == old
    del dataset
    assert len(stored(build(pairs[:3], out="out", overwrite=True))) == 3


def test_each_rename_waits_for_a_virus_scanner(build, on_windows, monkeypatch):
    scanned = set()

    def once_scanned(real):
        def rename(source, target):
            if source not in scanned:
                scanned.add(source)
                raise windows.in_use(source)
            return real(source, target)

        return rename

    build(random_pairs(5), out="out")
    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, once_scanned(getattr(Path, name)))
    assert len(stored(build(random_pairs(3), out="out", overwrite=True))) == 3
    assert {"out", "data"} < {path.name for path in scanned}


def test_a_worker_ends_with_its_parent_though_the_parents_id_stays(on_windows, monkeypatch):
    events = []
    parent = SimpleNamespace(join=lambda: events.append("waited"))
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: parent)
    on_windows._exit = events.append

    def thread(target, args, daemon):
        return SimpleNamespace(start=lambda: target(*args))

    monkeypatch.setattr(processes, "threading", Mock(Thread=thread))
    for name in ("signal", "gc", "time"):
        monkeypatch.setattr(processes, name, Mock(**{"sleep.side_effect": AssertionError}))
    monkeypatch.setitem(sys.modules, "tqdm", Mock())  # its lock is shared with the other tests
    processes.start_worker_hiding(os.getppid())
    assert events == ["waited", 1]


@pytest.mark.parametrize(("kind", "engine"), [("chatml", "fastokens"), ("inst", "gigatoken")])
def test_an_engine_that_does_not_load_changes_no_id(kind, engine, build, monkeypatch):
    fast = build(random_pairs(30), kind)
    monkeypatch.setitem(sys.modules, engine, None)
    plain = build(random_pairs(30), kind)
    assert [data._manifest.engine.name for data in (fast, plain)] == [engine, "tokenizers"]
    assert stored(plain) == stored(fast)


def test_only_inputs_are_expanded(cli, on_windows, monkeypatch):
    monkeypatch.setattr(typer_core, "os", on_windows)
    write_csv("a.csv", [("One?", "Yes.")])
    write_csv("b.csv", [("Two?", "No.")])
    run = cli("convert", "*.csv", "--system", "Never print $PATH.")
    systems = [json.loads(line)["messages"][0]["content"] for line in run.out.splitlines()]
    assert systems == ["Never print $PATH."] * 2


def test_files_are_read_in_the_same_order(on_windows, monkeypatch):
    monkeypatch.setattr(PurePath, "__lt__", lambda a, b: str(a).lower() < str(b).lower())
    on_windows.sep = "\\"
    os.mkdir("folder")
    for name in ("folder/B.csv", "folder/a.csv", "c\\d.csv", "c1.csv"):
        write_csv(name, [(name, "Yes.")])
    texts, _ = read_texts(["folder", "c*.csv"])
    assert [name for name, _ in texts] == ["folder/B.csv", "folder/a.csv", "c\\d.csv", "c1.csv"]


def test_a_closed_pipe_ends_the_command_quietly(on_windows, monkeypatch, capsys):
    class Closed(io.FileIO):
        def write(self, data):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(sys, "argv", ["dataprep", "convert", str(SAMPLES / "tasks.json")])
    with Closed("pipe", "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(pipe))
        with pytest.raises(SystemExit, match="1"):
            main()
    assert capsys.readouterr().err == ""


def printed_to_a_windows_pipe(monkeypatch, *arguments):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp437", newline="\r\n", write_through=True)
    monkeypatch.setattr(sys, "argv", ["dataprep", *map(str, arguments)])
    monkeypatch.setattr(sys, "stdout", pipe)
    with pytest.raises(SystemExit, match="0"):
        main()
    return pipe.buffer.getvalue()


def test_a_legacy_code_page_gets_stand_ins(build, monkeypatch):
    path = build([("Where", "Late, да"), *random_pairs(30)]).path
    report = printed_to_a_windows_pipe(monkeypatch, "report", path)
    assert b" x " in report
    assert b"?" not in report
    shown = printed_to_a_windows_pipe(monkeypatch, "show", path, "--row", 0)
    assert b"[[Late, ??<|im_end|>]]" in shown


def test_convert_prints_utf8_and_lf_to_any_pipe(monkeypatch):
    write_csv("data.csv", [("Где?", "Тут.")])
    printed = printed_to_a_windows_pipe(monkeypatch, "convert", "data.csv")
    assert printed.endswith('"Тут."}]}\n'.encode())


def test_no_file_is_opened_in_the_default_encoding(chatml):
    script = (
        "import sys, warnings, dataprep\n"
        "warnings.filterwarnings('error', category=EncodingWarning, module='dataprep')\n"
        "data = dataprep.build(sys.argv[1], tokenizer=sys.argv[2], html='page.html')\n"
        "dataprep.convert(sys.argv[1], out='rows.jsonl')"
    )
    run = python("-X", "warn_default_encoding", "-c", script, SAMPLES / "support_ru.csv", chatml)
    assert run.returncode == 0, run.stderr


def test_a_template_from_notepad_gives_the_same_ids(build):
    Path("notepad.jinja").write_text(tiny.CHATML, "utf-8-sig", newline="\r\n")
    pairs = random_pairs(5)
    assert stored(build(pairs, chat_template="notepad.jinja")) == stored(build(pairs))


def test_commands_are_quoted_for_cmd(cli, on_windows):
    write_csv("my data.csv", random_pairs(5))
    run = cli("audit", "my data.csv", "--tokenizer", "bytes", "--system", "a|b")
    assert 'dataprep build "my data.csv" ' in run.out
    assert '--system "a|b"' in run.out
    reason = Reason("", "", "Add", ("--ignore-column", "my notes"))
    assert reason.advice == 'Add --ignore-column "my notes".'
    words = [r"C:\data\a.csv", "C:\\my data\\", '27" wide', ""]
    assert list(map(shell_word, words)) == [words[0], r'"C:\my data\\"', '"27"" wide"', '""']
