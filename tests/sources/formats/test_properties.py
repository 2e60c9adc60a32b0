import csv
import gzip
import io
import json
import random
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dataprep import DataprepError
from dataprep.sources import parts
from dataprep.sources.formats.csv_cells import Dialect, Table, TablePart
from tests.helpers import ROOT, read, read_texts, write_csv

AWKWARD = st.sampled_from([*'",;\t|\\[]{}: \n\r\x00\u2028\x85\ufeffя한😀', "\r\n", '""', '\\"'])
TEXT = st.lists(AWKWARD | st.characters(codec="utf-8"), max_size=8).map("".join)
PAIRS = st.lists(st.tuples(TEXT.map("{}?".format), TEXT.map("!{}".format)), min_size=1, max_size=5)


def as_table(pairs, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("question", "answer"), *pairs])
    return text.getvalue()


def as_records(pairs):
    return [{"question": question, "answer": answer} for question, answer in pairs]


def as_parquet(pairs):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(as_records(pairs)), sink)
    return sink.getvalue()


FORMATS = {
    "csv": lambda pairs: as_table(pairs, ",").encode(),
    "tsv in UTF-16": lambda pairs: as_table(pairs, "\t").encode("utf-16"),
    "gzip": lambda pairs: gzip.compress(as_table(pairs, ";").encode(), mtime=0),
    "jsonl": lambda p: "\r\n".join(
        json.dumps(r, ensure_ascii=False) for r in as_records(p)
    ).encode(),
    "array": lambda pairs: json.dumps(as_records(pairs)).encode(),
    "objects": lambda pairs: " ".join(json.dumps(r, indent=1) for r in as_records(pairs)).encode(),
    "keyed": lambda pairs: json.dumps({"data": as_records(pairs)}, ensure_ascii=False).encode(),
    "parquet": as_parquet,
}


def cleaned(pairs):
    return [tuple(t.replace("\r\n", "\n").replace("\r", "\n").strip() for t in p) for p in pairs]


def flags_for_ambiguous(format, pairs):
    """Two kinds of tiny table have a second reading, so the user has to name the right one."""
    rows = ["".join(pair) for pair in pairs]
    if format in ("csv", "gzip") and "".join(rows).count("\0") > 3:
        return {"encoding": "utf-8"}  # so many zero bytes suggest UTF-16
    if format == "tsv in UTF-16" and any("\t" in row and {*row} & {*"\r\n"} for row in rows):
        return {"quoting": "csv"}  # a quoted cell with a tab in each line suggests unquoted rows
    return {}


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=40)
@example(pairs=[("?", "!\r\n\t")], size=1)
@example(pairs=[("?", "!\0,\0,\0,\0")], size=1)
@given(pairs=PAIRS, size=st.integers(1, 90))
def test_any_text_makes_the_round_trip(format, pairs, size, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "CHUNK_BYTES", size)
    (tmp_path / "data").write_bytes(FORMATS[format](pairs))
    flags = flags_for_ambiguous(format, pairs)
    assert read_texts(tmp_path / "data", **flags) == (cleaned(pairs), [])


@pytest.mark.parametrize("format", FORMATS)
def test_a_chunk_edge_at_every_offset(format, tmp_path, monkeypatch):
    pairs = [('a "b", c\r\nd\\', "я\\\\"), ('[{"', '한\r"}],😀'), ('27"', '""')]
    data = FORMATS[format](pairs)
    (tmp_path / "data").write_bytes(data)
    for size in range(1, min(len(data), 200)):
        monkeypatch.setattr(parts, "CHUNK_BYTES", size)
        assert read_texts(tmp_path / "data") == (cleaned(pairs), []), size


BROKEN_CSV = st.lists(
    st.sampled_from(['"', '"', ",", ",", "\n", "\n", "\r\n", "x", "y z", '""']), max_size=40
)


@settings(max_examples=200)
@given(body=BROKEN_CSV, size=st.integers(1, 30))
def test_broken_csv_reads_the_same_wherever_it_is_cut(body, size, tmp_path, monkeypatch):
    (tmp_path / "data").write_bytes(("question,answer\n" + "".join(body)).encode())
    monkeypatch.setattr(parts, "CHUNK_BYTES", 2**20)
    whole = read(tmp_path / "data")
    monkeypatch.setattr(parts, "CHUNK_BYTES", size)
    assert read(tmp_path / "data") == whole


@settings(max_examples=150)
@given(body=BROKEN_CSV.map("".join) | PAIRS.map(lambda p: as_table(p, ",").partition("\n")[2]))
def test_counting_quotes_agrees_with_the_standard_library(body):
    data = body.replace("\r", "").encode() + b"\n"
    part = TablePart(Table(Dialect(","), ["q", "a"], ["q", "a"], 2**20), data, 1)
    fast, right = part._parse_regular(data), part._parse_any(data)
    if fast is not None:
        lists = {name: list(getattr(fast, name)) for name in ("lines", "last_lines", "records")}
        assert replace(fast, **lists, table=right.table) == right
        assert fast.table().to_pylist() == right.records


def test_a_swallowed_row_is_noticed_beside_a_cell_of_many_lines():
    data = b'"one\ntwo\nthree\nfour","A 27\nNext question,A 32"\n'
    part = TablePart(Table(Dialect(","), ["q", "a"], ["q", "a"], 99), data, 2)
    assert part._parse_regular(data).suspected_merged_rows == [0]


def test_clean_csv_takes_the_fast_lane():
    data = b'a,"b ""c"",\nd"\n\ne,f\n'
    parsed = TablePart(Table(Dialect(","), ["q", "x"], ["q", "x"], 99), data, 2)._parse_regular(
        data
    )
    assert (parsed.table().to_pylist(), list(parsed.lines), list(parsed.last_lines)) == (
        [{"q": "a", "x": 'b "c",\nd'}, {"q": "e", "x": "f"}],
        [2, 5],
        [3, 5],
    )


SEEDS = sorted(path for path in (ROOT / "tests/cases").glob("*/data.*"))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda path: path.parent.name)
def test_a_mutated_file_gives_rows_or_our_error(seed, tmp_path):
    generator, path = random.Random(seed.parent.name), tmp_path / "data"
    original = seed.read_bytes()
    for attempt in range(60):
        data = bytearray(gzip.compress(original, mtime=0) if attempt % 10 == 0 else original)
        for _ in range(generator.randint(1, 3)):
            at = generator.randint(0, len(data))
            piece = generator.choice(
                [b"", b'"', b"\n", b",", b"[", b"}", b"\\", b"\0", b"\xff", b"null"]
            )
            data[at : at + generator.choice([0, 1, 1, 9, 10**6])] = piece
        path.write_bytes(data)
        try:
            conversations, _ = read(path)
        except DataprepError as error:
            assert str(path) in str(error)
        else:
            assert all(row["messages"] for row in conversations)
            json.dumps(conversations, ensure_ascii=False).encode()


def test_a_stray_quote_costs_only_its_own_line(tmp_path, small_chunks):
    pairs = [(f"Question {n}", f"Yes, answer {n}") for n in range(500)]
    path = write_csv(tmp_path / "data.csv", pairs)
    lines = path.read_text().split("\n")
    for line in range(100, 501, 100):
        lines[line] = 'Broken,"never closed'
    path.write_text("\n".join(lines))
    texts, rejected = read_texts(path)
    assert texts == [pair for n, pair in enumerate(pairs, 1) if n % 100]
    assert [line for line, _ in rejected] == [101, 201, 301, 401, 501]
