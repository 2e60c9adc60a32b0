"""A tokenizer that was loaded before needs no transformers, and is never stale."""

import json
import os
import shutil
from pathlib import Path
from threading import Thread

import pytest
from huggingface_hub import constants

import dataprep
from dataprep.tokenization import loading
from tests import tiny
from tests.helpers import folder_bytes

ROWS = [{"q": "hi", "a": "ho"}]


@pytest.fixture
def loads(chatml, tmp_path, monkeypatch):
    """Builds with a copy of a tokenizer, and says whether transformers had to load it."""
    shutil.copytree(chatml, "tokenizer")
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    calls, real = [], loading.load_tokenizer
    monkeypatch.setattr(loading, "load_tokenizer", lambda *a, **k: calls.append(1) or real(*a, **k))

    def loads(**options):
        calls.clear()
        dataprep.build(ROWS, tokenizer="tokenizer", out="out", overwrite=True, **options)
        return bool(calls)

    return loads


def test_the_second_build_writes_the_same_bytes_from_the_cache(loads):
    assert loads()
    first = folder_bytes("out")
    assert not loads()
    assert folder_bytes("out") == first


def test_any_change_to_the_tokenizer_or_its_template_is_seen(loads):
    loads()
    Path("tokenizer/chat_template.jinja").write_text(f"Own{tiny.CHATML}")
    assert loads()
    for opening in ("One", "Two"):
        Path("given.jinja").write_text(opening + tiny.CHATML)
        assert loads(chat_template="given.jinja")
        assert dataprep.show("out")[0]["examples"][0]["pieces"][0]["text"].startswith(opening)
    assert loads(prompt_format="{prompt}: ")
    assert not loads(max_len=99)


def test_a_damaged_or_unwritable_cache_only_costs_time(loads):
    loads()
    first = folder_bytes("out")
    next(Path("assets").rglob("chat_template.jinja")).write_text("damaged")
    assert (loads(), loads(), folder_bytes("out")) == (True, False, first)
    shutil.rmtree("assets")
    Path("assets").write_text("a file")
    assert (loads(), loads(), folder_bytes("out")) == (True, True, first)


def test_any_change_to_an_entry_makes_it_a_miss(loads):
    loads()
    first, [entry] = folder_bytes("out"), Path("assets/dataprep").iterdir()

    def change_a_fact():
        stored = json.loads((entry / "entry.json").read_text())
        stored["facts"]["templates"]["default"] = f"Own{tiny.CHATML}"
        (entry / "entry.json").write_text(json.dumps(stored))

    for change in (
        change_a_fact,
        (entry / "files/chat_template.jinja").unlink,
        (entry / "files/added_tokens.json").touch,
    ):
        change()
        assert (loads(), loads(), folder_bytes("out")) == (True, False, first)


def test_one_entry_does_not_pass_for_another(loads):
    loads()
    [entry] = Path("assets/dataprep").iterdir()
    loads(prompt_format="{prompt}: ")
    [other] = set(Path("assets/dataprep").iterdir()) - {entry}
    shutil.copytree(other, entry, dirs_exist_ok=True)
    (entry / "files/chat_template.jinja").unlink()
    assert loads()


def test_it_keeps_only_the_latest_entries(loads):
    for number in range(10):
        loads(prompt_format=f"{{prompt}}{number}")
    assert len(list(Path("assets/dataprep").iterdir())) == 8
    assert not loads(prompt_format="{prompt}9")


def test_a_template_from_a_pipe_is_read_each_time(loads):
    os.mkfifo("pipe")
    for opening in ("One", "Two"):
        Thread(target=Path("pipe").write_text, args=[opening + tiny.CHATML], daemon=True).start()
        assert loads(chat_template="pipe")
        assert dataprep.show("out")[0]["examples"][0]["pieces"][0]["text"].startswith(opening)
