"""Where chunks are cut. Their text stays near the chunk size, however little the file takes."""

import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep import DataprepError
from dataprep.options.declarations import ReadOptions
from dataprep.sources import parts
from dataprep.sources.open import open_inputs
from tests.helpers import write_csv, write_jsonl

SIZE, SYSTEM = 20_000, "Be kind. " * 200 + "Go."
PAIRS = [(f"Question {n}, " * 10 + "then?", f"Answer {n}") for n in range(400)]
RECORDS = [{"question": question, "answer": answer} for question, answer in PAIRS]


@pytest.fixture(autouse=True)
def _chunk_size(monkeypatch):
    monkeypatch.setattr(parts, "CHUNK_BYTES", SIZE)


def texts(rows):
    return [tuple(m["content"] for m in messages) for messages, *_ in rows.conversations()]


def check(path, **options):
    with open_inputs(path, ReadOptions(**options)) as dataset:
        chunks = [chunk.read() for _, chunk, _ in dataset.chunks()]
    assert [row for rows in chunks for row in texts(rows)] == [(SYSTEM, *pair) for pair in PAIRS]
    assert max(len(rows.turns.texts.data) for rows in chunks) < 2 * SIZE
    return [line for rows in chunks for line in rows.lines]


@pytest.mark.parametrize("group_rows", [3, 37, 400])
def test_parquet_stores_a_repeated_prompt_once(group_rows, tmp_path):
    table = pa.Table.from_pylist([{**record, "system": SYSTEM} for record in RECORDS])
    pq.write_table(table, tmp_path / "data", row_group_size=group_rows)
    assert check(tmp_path / "data") == list(range(1, 401))


@pytest.mark.parametrize("chunks_ahead", [0, 2, 99])
def test_looking_ahead_changes_no_chunk(chunks_ahead, tmp_path):
    calls = itertools.count()
    with open_inputs(write_csv(tmp_path / "a", PAIRS), ReadOptions()) as dataset:
        plain = list(dataset.chunks())
        dataset.look_ahead(until=lambda: next(calls) == chunks_ahead)
        assert list(dataset.chunks()) == plain == list(dataset.chunks())
    assert next(calls) == min(chunks_ahead, len(plain)) + 1


def test_an_error_ahead_waits_for_its_turn(tmp_path):
    (tmp_path / "a").write_text(json.dumps(RECORDS)[:-9])
    with open_inputs(tmp_path / "a", ReadOptions()) as dataset:
        dataset.look_ahead(until=lambda: False)
        stream = dataset.chunks()
        assert texts(next(stream).chunk.read())[0] == PAIRS[0]
        with pytest.raises(DataprepError, match="cut off"):
            list(stream)


def test_a_system_prompt_lengthens_every_row(tmp_path):
    check(write_csv(tmp_path / "a", PAIRS), system=SYSTEM)
    check(write_jsonl(tmp_path / "b", RECORDS), system=SYSTEM)
