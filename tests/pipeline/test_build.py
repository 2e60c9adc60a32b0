"""The folder that a build writes, and what a second build does with it."""

import errno
import os
import shutil
import threading
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.pipeline import emit, workers
from dataprep.store import shards
from dataprep.store.workspace import claim
from tests.helpers import dialog, folder_bytes, printed_commands, stored, write_csv


def test_a_folder_stays_open_when_the_current_one_changes(build, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    data = build([("a", "b")], out="out", html="report.html", max_rejected=0)
    assert "Worst batch" in Path("report.html").read_text("utf-8")
    monkeypatch.chdir("out/train")
    assert len(data.dataset()) == len(dataprep.load("~/out").dataset()) == 1
    with pytest.raises(DataprepError, match="Did you mean max_tokens"):
        data.loader(max_token=99)


def test_an_unchanged_rerun_tokenizes_nothing(cli, chatml, table, monkeypatch):
    command = "build", table, "--tokenizer", chatml, "--workers", 1
    assert "Wrote data.prepared" in cli(*command).err
    monkeypatch.setattr(workers, "run_task", None)
    assert "data.prepared is up to date" in cli(*command, "--max-tokens", 4096).err
    assert dataprep.load("data.prepared").plan().max_tokens == 4096
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "data.prepared"]


def test_other_input_or_options_need_overwrite(build, table):
    before = folder_bytes(build(table, out="out").path)
    with pytest.raises(DataprepError, match=r"its options differed.*--overwrite"):
        build(table, out="out", max_len=99)
    table.write_bytes(table.read_bytes().replace(b"order", b"ORDER", 1))  # of the same size
    with pytest.raises(DataprepError, match="its input differed"):
        build(table, out="out")
    with pytest.raises(DataprepError, match="over --max-len"):
        build(table, out="out", overwrite=True, max_len=40, overflow="error")
    assert folder_bytes("out") == before
    Path("out/notes.txt").write_text("mine")
    assert folder_bytes(build(table, out="out", overwrite=True).path) != before
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["out", "out.partial"])
def test_a_folder_of_the_user_is_never_touched(name, build, table):
    Path(name).mkdir()
    Path(name, "manifest.json").write_text("{}")
    with pytest.raises(DataprepError, match="didn't write it"):
        build(table, out="out", overwrite=True)
    assert folder_bytes(name) == {"manifest.json": b"{}"}


def test_two_builds_cannot_mix(build, table, tmp_path):
    with claim(tmp_path / "out"), pytest.raises(DataprepError, match="another build"):
        build(table, out="out")


@pytest.mark.parametrize(
    "failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")]
)
def test_a_rerun_keeps_finished_chunks_and_ends_with_the_same_bytes(
    failure, build, table, monkeypatch
):
    clean, written, real = folder_bytes(build(table).path), [], shards.write_shard

    def write_shard(path, *rows):
        written.append(path.name)
        if len(written) == 4:
            raise failure
        return real(path, *rows)

    monkeypatch.setattr(shards, "write_shard", write_shard)
    with pytest.raises((KeyboardInterrupt, DataprepError)):
        build(table, out="out")
    with pytest.raises(DataprepError, match="unfinished"):
        dataprep.load("out")
    [lost_in_a_power_cut] = Path("out.partial").glob("*/data/train/000001.arrow")
    lost_in_a_power_cut.write_bytes(bytes(lost_in_a_power_cut.stat().st_size))
    assert folder_bytes(build(table, out="out").path) == clean
    assert written[4:6] == ["000001.arrow", "000003.arrow"]
    assert not Path("out.partial").exists()


def test_a_write_that_fails_in_the_background_fails_the_build(build, table, monkeypatch):
    real, failures = os.fsync, [OSError(errno.EIO, "Input/output error")]

    def fsync(descriptor):
        if threading.current_thread() is not threading.main_thread() and failures:
            raise failures.pop()
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(DataprepError, match="Input/output error"):
        build(table, out="out")
    assert not Path("out").exists()


def test_an_overwrite_killed_between_its_renames_loses_nothing(build, table):
    before = folder_bytes(build(table, out="out").path)
    Path("out.partial").mkdir()
    Path("out.partial/dataprep.lock").touch()
    Path("out").rename("out.partial/replaced")
    with pytest.raises(DataprepError, match="--overwrite"):
        build(table, out="out", max_len=99)
    assert folder_bytes("out") == before


def test_an_input_that_changes_during_the_build_is_noticed(build, table, monkeypatch):
    real = emit.Emit.__call__

    def run(work, placed):
        if placed.index == 2:
            table.write_bytes(table.read_bytes().replace(b"order", b"ORDER"))
        return real(work, placed)

    monkeypatch.setattr(emit.Emit, "__call__", run)
    with pytest.raises(DataprepError, match="changed while it was read"):
        build(table, out="out")


def test_a_limit_beyond_the_models_positions_is_warned_of(chatml, tmp_path):
    shutil.copytree(chatml, "model")
    Path("model/config.json").write_text('{"model_type": "gpt2", "n_positions": 64}')
    assert dataprep.build([dialog("a", "b")], model="model").plan().max_tokens == 64
    with pytest.warns(DataprepWarning, match="64 positions"):
        dataprep.build([dialog("a", "b")], model="model", max_len=99, overwrite=True)


def test_text_that_the_tokenizer_does_not_know_is_refused(tokenizers, cli):
    tokenizers["t5"].save_pretrained("t5")
    write_csv("t.csv", [("Where?", "Here."), ("배송은 언제?", "보통 이틀에서 사흘 정도 걸립니다.")])
    run = cli("build", "t.csv", "--tokenizer", "t5")
    assert (run.code, "of the tokens into <unk>" in run.err) == (1, True)
    assert not Path("t.prepared").exists()
    assert "build refuses this" in cli("audit", "t.csv", "--tokenizer", "t5").err
    [command] = printed_commands(run)
    assert cli(*command).code == 0
    assert cli("build", "t.csv", "--tokenizer", "t5").code == 1


def test_a_folder_of_earlier_rules_is_not_called_up_to_date(monkeypatch, cli):
    rows = [("a", "b", "true"), ("c", "Note", "false")]
    for name, count in (("same", 1), ("other", 2)):
        write_csv(f"{name}.csv", rows[:count], ("question", "answer", "public"))
        with monkeypatch.context() as earlier:
            earlier.setattr("dataprep.pipeline.resume.RULES", "1")
            earlier.setattr("dataprep.sources.marks.private_columns", lambda names, **_: [])
            assert cli("build", f"{name}.csv", "--tokenizer", "bytes").code == 0
    assert "Wrote" in cli("build", "same.csv", "--tokenizer", "bytes").err
    run = cli("build", "other.csv", "--tokenizer", "bytes")
    assert (run.code, len(stored(dataprep.load("other.prepared")))) == (1, 2)
    assert cli(*printed_commands(run)[0]).code == 0
    assert len(stored(dataprep.load("other.prepared"))) == 1
