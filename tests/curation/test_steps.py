"""Duplicate removal, the validation split, and what any step may rely on."""

from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepWarning
from tests.helpers import dialog, random_pairs, stored, write_csv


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


def test_dedupe_works_across_chunks_and_files(build, table, tmp_path):
    pairs = random_pairs(200)
    again = write_csv(
        tmp_path / "again.csv",
        [pairs[150], ("new", "row"), pairs[0], ("row", "new"), ("new", "row")],
    )
    data = build([table, again], dedupe=True)
    dropped = dataprep.show(data.path, dropped=True)
    assert [(Path(row["file"]).name, row["line"]) for row in dropped] == [
        ("again.csv", n) for n in (2, 4, 6)
    ]
    assert stored(data) == stored(build([*pairs, ("new", "row"), ("row", "new")]))
