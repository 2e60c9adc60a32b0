"""Every sample, saved again in every form that can hold it, reads as the clean one does."""

import csv
import gzip
import json

import datasets
import openpyxl
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep import DataprepError
from tests.helpers import SAMPLES, read, read_texts, write_csv, write_jsonl

NAMES = ["support_en.csv", "support_ru.csv", "dialogs.jsonl", "tasks.json"]


def records_of(name):
    with open(SAMPLES / name, encoding="utf-8", newline="") as file:
        if name.endswith(".csv"):
            return list(csv.DictReader(file))
        return json.load(file) if name.endswith(".json") else list(map(json.loads, file))


def cells(records):
    def cell(value):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return [[cell(value) for value in record.values()] for record in records]


def table(before="", header=list, row=list, **options):
    def save(records, path):
        write_csv(path, map(row, cells(records)), header(records[0]), **options)
        path.write_bytes(before.encode() + path.read_bytes())
        return path

    return save


def text(render, encoding="utf-8"):
    def save(records, path):
        path.write_text(render(records), encoding)
        return path

    return save


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def lines(records, path):
    return write_jsonl(path, records)


def parquet(records, path):
    pq.write_table(pa.Table.from_pylist(records), path, row_group_size=5)
    return path


def workbook(records, path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("Data")
    for row in [["Export"], [], list(records[0]), *cells(records)]:
        sheet.append(row)
    book.save(path)
    return path


def packed(inner, compress):
    def save(records, path):
        data = inner(records, path).read_bytes()
        path.write_bytes(compress(data[:100]) + compress(data[100:]))
        return path

    return save


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def parts(records, path):
    path.mkdir()
    write_jsonl(path / "a.jsonl", records[:3])
    table()(records[3:], path / "b.csv")
    return path


def saved(records, path):
    datasets.DatasetDict(train=datasets.Dataset.from_list(records)).save_to_disk(path)
    return path


FORMS = {
    **{
        name: table(encoding=name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1251", "cp1252")
    },
    **{f"delimiter {char!r}": table(delimiter=char) for char in ";\t|"},
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "CR": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "sep line": table("sep=;\r\n", delimiter=";"),
    "title": table("Export of March,,\n\n"),
    "loud header": table(header=lambda names: [f" {name.upper()} " for name in names]),
    "reversed": table(header=lambda names: list(names)[::-1], row=lambda row: row[::-1]),
    "index and decoy": table(header=lambda n: ["", "source", *n], row=lambda r: ["0", "web", *r]),
    "trailing delimiter": table(row=lambda row: [*row, ""]),
    "lines": lines,
    "array": text(json.dumps),
    "array in UTF-16": text(lambda records: dumps(records, indent=2), "utf-16"),
    "objects": text(lambda records: "\n".join(dumps(record, indent=2) for record in records)),
    "objects on one line": text(lambda records: "".join(map(dumps, records))),
    "under a key": text(lambda records: dumps({"n": 1, "tags": ["a"], "data": records, "z": {}})),
    "under two keys": text(lambda records: dumps({"result": {"items": records}}, indent=1)),
    "pandas columns": text(lambda records: pandas.DataFrame(records).to_json()),
    "pandas index": text(lambda records: pandas.DataFrame(records).to_json(orient="index")),
    "lists by column": text(lambda records: dumps(pandas.DataFrame(records).to_dict("list"))),
    "pandas csv": text(lambda records: pandas.DataFrame(records).to_csv()),
    "parquet": parquet,
    "xlsx": workbook,
    "gzip": packed(table(), gzip.compress),
    "zstd": packed(lines, zstd),
    "gzipped parquet": packed(parquet, gzip.compress),
    "folder": parts,
    "glob": lambda records, path: f"{parts(records, path)}/*",
    "saved dataset": saved,
    "Dataset": lambda records, _: datasets.Dataset.from_list(records),
    "IterableDataset": lambda records, _: datasets.Dataset.from_list(records).to_iterable_dataset(),
    "polars": lambda records, _: polars.DataFrame(records),
    "polars, lazy": lambda records, _: polars.LazyFrame(records),
    "pandas": lambda records, _: pandas.DataFrame(records),
    "generator": lambda records, _: iter(records),
}


def holdable(records, encoding):
    return [r for r in records if dumps(r).encode(encoding, "ignore").decode(encoding) == dumps(r)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_form(name, form, tmp_path, small_chunks):
    records = records_of(name)
    clean, rejected = read(SAMPLES / name)
    assert len(clean) == len(records)
    assert not rejected
    if form.startswith("cp"):
        held = holdable(records, form)
        clean, records = [clean[records.index(record)] for record in held], held
        if not records:
            assert (name, form) == ("support_ru.csv", "cp1252")
            return
    assert read(FORMS[form](records, tmp_path / "data")) == (clean, [])


def test_stdin(cli):
    run = cli("convert", "-", stdin=gzip.compress(b"q,a\nWhy?,Because.\n"))
    assert [m["content"] for m in json.loads(run.out)["messages"]] == ["Why?", "Because."]


def test_a_hub_dataset_is_streamed(monkeypatch):
    calls = []

    def load_dataset(*arguments, **options):
        calls.append((arguments, options))
        rows = datasets.Dataset.from_list([{"question": "Why?", "answer": "Because."}])
        return datasets.IterableDatasetDict(test=rows.to_iterable_dataset())

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert read_texts("hf:owner/name:main", dataset_split="test") == ([("Why?", "Because.")], [])
    assert calls == [(("owner/name", "main"), {"streaming": True})]
    with pytest.raises(DataprepError, match='no split "train", only "test"'):
        read("owner/name")
    with pytest.raises(DataprepError, match="no such file"):
        read("owner/name.csv")
