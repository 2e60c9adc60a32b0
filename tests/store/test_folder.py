"""Opening and checking a prepared folder."""

import json
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError
from dataprep.store.files import checksum
from tests.helpers import FIXTURES, folder_bytes, stored


def test_the_folder_opens_with_datasets_and_its_ledger_with_arrow(build, table):
    data = build(table, val_size=0.2, max_len=128)
    (data.path / "train/cache-0.arrow").write_bytes(b"left by trl")
    opened = datasets.load_from_disk(data.path)
    assert {split: len(dataset) for split, dataset in opened.items()} == data._manifest.examples
    kinds = {name: dataset.feature.dtype for name, dataset in opened["train"].features.items()}
    assert kinds == {"input_ids": "int32", "labels": "int32", "attention_mask": "int8"}
    ledger = pq.read_table(data.path / "ledger").to_pylist()
    assert [row["line"] for row in ledger] == list(range(2, 202))
    for split, dataset in opened.items():
        lengths = [n for row in ledger if row["split"] == split for n in row["stored_lengths"]]
        assert (
            lengths
            == [len(ids) for ids in dataset["input_ids"]]
            == list(map(sum, dataset["attention_mask"]))
        )


def test_verify_names_each_damaged_file_and_a_rerun_mends_them(build, table, cli):
    clean = folder_bytes(build(table, out="out").path)
    assert cli("verify", "out").code == 0
    Path("out/train/000001.arrow").write_bytes(clean["train/000001.arrow"][::-1])
    Path("out/ledger/000000.parquet").unlink()
    run = cli("verify", "out")
    assert (run.code, run.out.splitlines()) == (
        1,
        ["ledger/000000.parquet is missing", "train/000001.arrow is damaged: its hash differs"],
    )
    with pytest.raises(DataprepError, match="is missing"):
        dataprep.load("out")
    assert folder_bytes(build(table, out="out").path) == clean


def zero_a_block(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 256] = bytes(256)
    path.write_bytes(data)


@pytest.mark.parametrize(
    "use",
    [
        lambda data: data.dataset(),
        lambda data: data.loader(),
        lambda data: dataprep.show(data.path, row=0),
    ],
    ids=["dataset", "loader", "show"],
)
@pytest.mark.parametrize("name", ["train/000000.arrow", "ledger/000000.parquet"])
def test_a_damaged_file_is_never_used_and_the_same_build_mends_it(name, use, build, table):
    clean = folder_bytes(build(table, out="out").path)
    use(dataprep.load("out"))
    zero_a_block(Path("out", name))
    with pytest.raises(DataprepError, match=f"{name} is damaged.*Run the same build again"):
        use(dataprep.load("out"))
        dataprep.load("out").plan()  # a dataset alone needs no ledger
    assert folder_bytes(build(table, out="out").path) == clean


def test_a_process_hashes_each_shard_once(build, table, monkeypatch):
    data, hashed = build(table), []
    monkeypatch.setattr(
        "dataprep.store.folder.checksum", lambda path: hashed.append(path) or checksum(path)
    )
    for _ in range(2):
        list(dataprep.load(data.path).loader())
    assert sorted(hashed) == sorted(data.path.glob("train/*.arrow"))


def test_a_newer_format_is_refused(build):
    path = build([("a", "b")]).path / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 3}))
    with pytest.raises(DataprepError, match=r"format is 3.*Upgrade"):
        dataprep.load(path.parent)


def test_format_1_opens_whole():
    """Never rebuild this fixture: every release must open it as it is."""
    folder = FIXTURES / "format1.prepared"
    data = dataprep.load(folder)
    assert dataprep.verify(folder) == []
    figures = data.report().to_dict()
    assert figures["rows"] == {"read": 6, "kept": 4, "truncated": 1, "dropped": 1, "rejected": 1}
    assert figures["examples"] == {"train": 3, "validation": 1}
    assert sum(len(batch["input_ids"]) for batch in data.loader()) == 3
    texts = {
        data.tokenizer().decode(ids) for s in figures["examples"] for ids, _ in stored(data, s)
    }
    assert (
        "<|im_start|>user\nГде заказ?<|im_end|>\n<|im_start|>assistant\nВ пути.<|im_end|>\n"
        in texts
    )
    assert [(row["line"], row["reason"]) for row in dataprep.show(folder, rejected=True)] == [
        (7, "empty answer")
    ]
