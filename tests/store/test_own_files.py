"""A build keeps whatever the user has put into its folder."""

from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from tests.helpers import folder_bytes, write_csv

OWN = ["notes.md", "train/extra.csv", "tokenizer/mine/README.md", "ledger/x", "validation/a.txt"]


@pytest.mark.parametrize("manifest_is_cut", [False, True])
def test_overwriting_keeps_the_users_files_and_none_of_its_own(manifest_is_cut, build, table):
    build(table, out="out", val_size=0.5)
    Path("out/tokenizer/mine").mkdir()
    for name in OWN:
        Path("out", name).write_text("q,a\nhi,ho\n")
    if manifest_is_cut:
        Path("out/manifest.json").write_bytes(Path("out/manifest.json").read_bytes()[:100])
    data = build("out/train/extra.csv", out="out", overwrite=True)
    found = folder_bytes("out")
    assert [found.pop(name) for name in OWN] == [b"q,a\nhi,ho\n"] * len(OWN)
    assert sorted(found) == sorted([*data._manifest.files, "manifest.json"])
    assert dataprep.verify("out") == []


def test_a_file_whose_name_the_new_folder_needs_is_kept_beside_it(build, table):
    build([("a", "b")], out="out")
    Path("out/train/000001.arrow").write_text("mine")
    build(table, out="out", overwrite=True)
    assert Path("out/train/000001.arrow.kept").read_text() == "mine"
    assert dataprep.verify("out") == []


def test_an_edited_template_outlives_the_rebuild_that_it_causes(build):
    template = build([("a", "b")], out="out").path / "tokenizer/chat_template.jinja"
    template.write_text("mine")
    build([("a", "b")], out="out")
    assert (dataprep.verify("out"), Path(f"{template}.kept").read_text()) == ([], "mine")


def test_records_from_python_overwrite_a_folder(build):
    for answer in "bc":
        data = build([("a", answer)], out="out", overwrite=True)
    assert dataprep.show(data.path)[0]["examples"][0]["pieces"][1]["text"] == "c<|im_end|>"


def test_an_input_that_the_build_would_replace_is_refused(build):
    before = folder_bytes(build([("a", "b")], out="out").path)
    columns = {"prompt_column": "file", "response_column": "outcome"}
    with pytest.raises(DataprepError, match=r"000000\.parquet is an input"):
        build("out/ledger/000000.parquet", out="out", overwrite=True, **columns)
    assert folder_bytes("out") == before


@pytest.mark.parametrize("inputs", [["."], ["*"], ["**/*.*"], ["data.csv", "out"]])
def test_a_build_never_reads_its_own_output(inputs, cli):
    write_csv("data.csv", [("a", "b")])
    cli("build", "data.csv", "--tokenizer", "bytes", "--out", "out")
    assert (
        cli("build", *inputs, "--tokenizer", "bytes", "--out", "out").err == "out is up to date.\n"
    )
