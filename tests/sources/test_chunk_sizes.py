"""A chunk's text stays near the chunk size, however little of the file it takes."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep.options import ReadOptions
from dataprep.sources import chunks
from dataprep.sources.dataset import open_dataset
from tests.helpers import write_csv, write_jsonl

SIZE, SYSTEM = 20_000, "Be kind. " * 200 + "Go."
PAIRS = [(f"Question {n}, " * 10 + "then?", f"Answer {n}") for n in range(400)]
RECORDS = [{"question": question, "answer": answer} for question, answer in PAIRS]


@pytest.fixture(autouse=True)
def _chunk_size(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", SIZE)


def check(path, **options):
    with open_dataset(path, ReadOptions(**options)) as dataset:
        parts = [chunk.read() for _, chunk, _ in dataset.chunks()]
    found = [rows.turns.texts_of(row) for rows in parts for row in range(len(rows))]
    assert found == [(SYSTEM, *pair) for pair in PAIRS]
    assert max(len(rows.turns.texts.data) for rows in parts) < 2 * SIZE
    return [line for rows in parts for line in rows.lines]


@pytest.mark.parametrize("group_rows", [3, 37, 400])
def test_parquet_stores_a_repeated_prompt_once(group_rows, tmp_path):
    table = pa.Table.from_pylist([{**record, "system": SYSTEM} for record in RECORDS])
    pq.write_table(table, tmp_path / "data", row_group_size=group_rows)
    assert check(tmp_path / "data") == list(range(1, 401))


def test_a_system_prompt_lengthens_every_row(tmp_path):
    check(write_csv(tmp_path / "a", PAIRS), system=SYSTEM)
    check(write_jsonl(tmp_path / "b", RECORDS), system=SYSTEM)
