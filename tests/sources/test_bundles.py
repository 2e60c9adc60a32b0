"""Many small files share a chunk, and each row still has its own file and line."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError
from dataprep.sources import open as opening
from tests.helpers import random_pairs, stored, write_csv, write_jsonl


@pytest.fixture
def files():
    pairs, paths = random_pairs(80), []
    for number in range(40):
        own, path = pairs[2 * number : 2 * number + 2], Path(f"{number:02}.data")
        own += [("no answer", "")] * (number == 7) + [pairs[21]] * (number == 33)
        if number < 30:
            paths.append(write_csv(path, own * (number != 4)))
        else:
            paths.append(write_jsonl(path, [{"q": q, "a": a} for q, a in own]))
    return paths


def test_the_rows_and_the_ledger_are_those_of_a_chunk_a_file(files, build, monkeypatch):
    options = {"near_duplicates": True, "where": "true", "val_size": 0.2}
    bundled = build(files, **options)
    monkeypatch.setattr(opening, "_MANY_FILES", 99)
    apart = build(files, **options)
    assert [len(data._manifest.chunks) for data in (bundled, apart)] == [3, 39]
    assert bundled._manifest.inputs == apart._manifest.inputs
    assert all(stored(bundled, split) == stored(apart, split) for split in ("train", "validation"))
    one, other = (pq.read_table(data.path / "ledger").drop("preview") for data in (bundled, apart))
    assert one == other
    [dropped] = dataprep.show(bundled.path, dropped=True)
    assert (dropped["file"], dropped["line"]) == ("33.data", 3)
    assert dropped["reason"].endswith("(see 10.data, line 3)")


def test_an_error_names_its_own_file(files, build):
    with pytest.raises(DataprepError, match=r"^07\.data, line 4: empty answer"):
        build(files, strict=True)


def test_a_chunk_of_very_short_rows_has_few_of_them(build):
    data = build(write_csv(Path("t.csv"), [("a", "b")] * 150_000))
    sizes = [chunk["train"] for chunk in data._manifest.chunks]
    assert sum(sizes) == 150_000
    assert max(sizes) < 110_000
