"""No output takes the place of an input, or of a file of another kind."""

import io
import json
import os
import sys
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from tests.helpers import FIXTURES, dialog, folder_bytes, printed_commands, write_csv, write_jsonl


@pytest.fixture
def files():
    Path("data").mkdir()
    for name in ("a.jsonl", "b.jsonl", "data/c.jsonl", "data/test.jsonl"):
        write_jsonl(Path(name), [{"messages": dialog("hi", "ho")}])
    Path("mine.html").write_text("<!doctype html><title>Mine</title>")
    Path("mix.toml").write_text('input = "a.jsonl"\nval_file = "b.jsonl"')
    os.link("a.jsonl", "linked.jsonl")
    write_csv("other.csv", [("a", "b")])
    return folder_bytes(".")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("audit --tokenizer bytes --html a.jsonl b.jsonl", "a.jsonl exists, and is not an HTML"),
        ("build --tokenizer bytes --html a.jsonl a.jsonl", "a.jsonl is also an input"),
        ("convert a.jsonl --out a.jsonl", "a.jsonl is also an input"),
        ("convert a.jsonl --out linked.jsonl", "linked.jsonl is also an input"),
        ("convert data --out data/c.jsonl", "c.jsonl is also an input"),
        ("convert *.jsonl --out b.jsonl", "b.jsonl is also an input"),
        ("convert --out b.jsonl a.jsonl", "b.jsonl exists, so it stays untouched. Add --overwrite"),
        ("convert a.jsonl --out other.csv", "other.csv exists, so it stays"),
        ("convert a.jsonl --out a.jsonl --overwrite", "a.jsonl is also an input"),
        ("convert --config mix.toml --out b.jsonl --overwrite", "b.jsonl is also an input"),
        ("convert data --out data/test.jsonl --overwrite", "test.jsonl is also an input"),
        ("convert --config mix.toml --out mix.toml --overwrite", "mix.toml is also an input"),
        ("audit a.jsonl --tokenizer bytes --html mine.html", "mine.html exists, so it stays"),
        ("audit a.jsonl --tokenizer bytes --html b.jsonl --overwrite", "is not an HTML page"),
        ("build a.jsonl --tokenizer bytes --out s3://bucket/x", "s3://bucket/x is an address"),
        (
            "audit a.jsonl --tokenizer bytes --html gs://bucket/x.html",
            "gs://bucket/x.html is an address",
        ),
        (
            "convert a.jsonl --out hf://datasets/me/x.jsonl",
            "hf://datasets/me/x.jsonl is an address",
        ),
    ],
)
def test_refusal(arguments, said, files, cli):
    run = cli(*arguments.split())
    assert (run.code, run.out) == (2, "")
    assert said in run.err
    assert folder_bytes(".") == files


def test_a_report_keeps_what_is_no_page(files):
    with pytest.raises(DataprepError, match="not an HTML page"):
        dataprep.report(FIXTURES / "format1.prepared").to_html("a.jsonl")
    assert folder_bytes(".") == files


def test_an_earlier_output_is_replaced(files, cli):
    for name in ("a.jsonl", "other.csv"):
        assert cli("convert", name, "--out", "out.jsonl", "--overwrite").code == 0
        assert cli("audit", name, "--tokenizer", "bytes", "--html", "page.html").code == 0
    assert json.loads(Path("out.jsonl").read_text())["messages"] == dialog("a", "b")
    assert "other.csv" in Path("page.html").read_text("utf-8")


def test_the_command_that_a_refusal_prints_works(files, cli):
    run = cli("report", FIXTURES / "format1.prepared", "--html", "mine.html")
    assert cli(*printed_commands(run)[0]).code == 0
    assert "<title>dataprep: " in Path("mine.html").read_text("utf-8")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_convert_escapes_controls_for_a_terminal(is_terminal, monkeypatch):
    messages, stdout = dialog("a\x1b[2J\x9b31m\x7f", "b\u202eя"), io.StringIO()
    stdout.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdout", stdout)
    dataprep.convert([{"messages": messages}], progress=False)
    assert json.loads(stdout.getvalue())["messages"] == messages
    assert stdout.getvalue().rstrip("\n").isprintable() == is_terminal
    assert "я" in stdout.getvalue()
