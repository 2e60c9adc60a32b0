"""The sample, and which rows are held out."""

import warnings
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.sources import parts
from tests.helpers import converted, dialog, random_pairs, stored, write_csv


def test_the_validation_split_is_by_prompt_and_stable(build, tokenizers):
    def prompts(pairs):
        data = build(pairs, val_size=0.25)
        return [
            {
                tokenizers["chatml"].decode(ids).split("<|im_end|>")[0]
                for ids, _ in stored(data, split)
            }
            for split in ("train", "validation")
        ]

    pairs = [(f"Question {n % 200}", f"Answer {n}") for n in range(600)]
    train, validation = prompts(pairs)
    assert not train & validation
    assert 35 <= len(validation) <= 65
    later_train, later_validation = prompts(random_pairs(100) + pairs[::-1])
    assert train <= later_train
    assert validation <= later_validation


def test_a_lopsided_validation_split_names_its_cause(build):
    with pytest.warns(DataprepWarning, match="0 rows fell to validation.*same first user message"):
        build([dialog("Hi", f"Answer {n}") for n in range(100)], val_size=0.01)


def overlap(data):
    findings = data.report().to_dict()["findings"]
    return sum(found["count"] for found in findings if found["kind"] == "validation_overlap")


def test_each_value_of_a_column_stays_on_one_side(build, small_chunks):
    rows = [(f"Question {n // 2}", f"Answer {n}", f"c{n % 97}") for n in range(600)]
    path = write_csv(Path("t.csv"), rows, ("question", "answer", "customer"))
    data = build(path, split_by="customer", val_size=0.3)
    sides = pq.read_table(data.path / "ledger")["split"].to_pylist()
    by_customer = {(row[2], side) for row, side in zip(rows, sides, strict=True)}
    assert len(by_customer) == 97
    assert 18 <= sum(side == "validation" for _, side in by_customer) <= 40
    assert overlap(data) == sum(a != b for a, b in zip(sides[::2], sides[1::2], strict=True)) > 0
    with pytest.raises(DataprepError, match="Add --val-size"):
        build(path, split_by="customer")
    with pytest.raises(DataprepError, match=r'no column "client" among .*"customer"'):
        build(path, split_by="client", val_size=0.3)


def test_a_validation_file_is_read_alike_and_keeps_its_rows(build):
    pairs = random_pairs(30)
    held_out = [(pairs[0][0], "<b>Another</b> answer"), pairs[1], ("new", "row")]
    files = write_csv(Path("a.csv"), pairs), write_csv(Path("b.csv"), held_out)
    data = build(files[0], val_file=files[1], clean="html")
    assert stored(data) == stored(build(pairs))
    expected = stored(build([(pairs[0][0], "Another answer"), *held_out[1:]]))
    assert (stored(data, "validation"), overlap(data)) == (expected, 2)
    data = build(files[0], val_file=files[1], clean="html", dedupe=True, sample=29)
    assert (stored(data, "validation"), len(stored(data)), overlap(data)) == (expected, 29, 1)


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "validation.csv", "test.csv"),
        ("Train.csv", "valid.csv", "TEST.csv"),
        ("data/train-00000-of-00001.csv", "data/val-00000-of-00001.csv", "data/test-00000.csv"),
        ("support_train.csv", "support_dev.csv", "support_test.csv"),
        ("train/a.csv", "dev/a.csv", "test/a.csv"),
        ("train.csv", "evaluation.csv", "testdata.csv"),
        ("unit_tests.csv", "val.csv", "test.csv"),
    ],
)
def test_a_folders_test_files_are_left_out(names, build):
    sets = [random_pairs(5, seed) for seed in range(3)]
    for name, pairs in zip(names, sets, strict=True):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(Path("in", name), pairs)
    with pytest.warns(DataprepWarning, match=f'for validation and left out "{names[2]}"'):
        data = build("in")
    assert [stored(data), stored(data, "validation")] == [stored(build(p)) for p in sets[:2]]
    assert len(converted("in")) == 5


def test_files_that_are_named_are_trained_on_with_a_warning(build):
    files = [write_csv(Path(f"{name}.csv"), [(name, "a")]) for name in ("train", "test")]
    with pytest.warns(DataprepWarning, match='"test.csv" will be trained on'):
        assert len(stored(build(files))) == 2
    with warnings.catch_warnings(action="error"):
        assert len(stored(build(files[1]))) == 1


def test_a_sample_is_exact_even_and_the_same_in_any_chunks(build, monkeypatch):
    pairs = [(f"Question {n % 900}", "Answer" if n % 10 else "") for n in range(2000)]
    path = write_csv(Path("t.csv"), pairs)
    data = build(path, sample=400)
    lines = [row["line"] for row in dataprep.show(data.path, count=999)]
    assert len(lines) == 400
    assert all(70 < sum(start <= n < start + 500 for n in lines) < 130 for start in (2, 502, 1502))
    monkeypatch.setattr(parts, "CHUNK_BYTES", 2048)
    assert stored(build(path, sample=400)) == stored(data)
    with pytest.warns(DataprepWarning, match="all 1,800 rows are taken"):
        build(path, sample=5000)


def test_an_audit_of_a_sample_says_what_it_has_not_seen(table, chatml):
    with pytest.warns(DataprepWarning, match="has not seen the longest row.*other 150"):
        dataprep.audit(table, tokenizer=chatml, sample=50)
