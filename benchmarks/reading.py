"""Reading alone, clean and with one row in a hundred broken: python -m benchmarks.reading PAIRS"""

import csv
import json
import sys
import tempfile
import time
from collections import deque
from itertools import islice
from pathlib import Path

from benchmarks import corpus
from dataprep.options.declarations import ReadOptions
from dataprep.sources.open import open_inputs

SIZES = (50_000, 200_000)
BROKEN = {".csv": ('Broken,"never closed', "\r\n"), ".jsonl": ('{"question": "Cut he', "\n")}


def seconds_to_read(path: Path) -> float:
    started = time.perf_counter()
    with open_inputs(path, ReadOptions()) as dataset:
        deque((chunk.read() for _, chunk, _ in dataset.chunks()), maxlen=0)
    return time.perf_counter() - started


def seconds_by_standard_library(path: Path) -> float:
    """Parsing and stripping only: no sniffing, line numbers or recovery."""
    started = time.perf_counter()
    csv.field_size_limit(2**30)
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            rows = csv.reader(file, strict=True)
        else:
            records = json.load(file) if path.suffix == ".json" else map(json.loads, file)
            rows = (record.values() for record in records)
        deque(((question.strip(), answer.strip()) for question, answer in rows), maxlen=0)
    return time.perf_counter() - started


def main(source: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".csv", ".jsonl", ".json"):
            for rows in SIZES:
                path = corpus.write_pairs(
                    islice(corpus.read_pairs(source), rows), Path(folder, f"a{suffix}")
                )
                line = f"{suffix:6} {rows:7,} rows: clean {seconds_to_read(path):.2f} s"
                line += f", standard library {seconds_by_standard_library(path):.2f} s"
                if suffix in BROKEN:
                    broken, end = (text.encode() for text in BROKEN[suffix])
                    records = path.read_bytes().split(end)
                    records[99::100] = [broken] * len(records[99::100])
                    path.write_bytes(end.join(records))
                    line += f", 1% broken {seconds_to_read(path):.2f} s"
                print(line, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
