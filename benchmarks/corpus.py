"""Pair files for the benchmarks: python -m benchmarks.corpus ROWS OUT.{csv,jsonl,json}

The rows are drawn from the words of sample_data/, at log-normal lengths with rare long outliers.
So few distinct words flatter any tokenizer cache: for figures to quote, use real text.
"""

import csv
import json
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dataprep.options.declarations import ReadOptions
from dataprep.sources.open import open_inputs

SAMPLES = Path(__file__).parent.parent / "sample_data"
Pair = tuple[str, ...]


def read_pairs(path: Path) -> Iterator[Pair]:
    with open_inputs(path, ReadOptions()) as dataset:
        for _, chunk, _ in dataset.chunks():
            for conversation in chunk.read().conversations():
                if len(conversation.messages) == 2:
                    yield tuple(message["content"] for message in conversation.messages)


def made_pairs(rows: int) -> Iterator[Pair]:
    generator = random.Random(0)
    languages = [
        " ".join(text for pair in read_pairs(SAMPLES / name) for text in pair).split()
        for name in ("support_en.csv", "support_ru.csv")
    ]
    for row in range(rows):
        words = languages[row % 2]
        asked = 5000 if row % 20_000 == 19_999 else generator.lognormvariate(2.7, 0.7)
        sizes = asked, generator.lognormvariate(3.3, 0.8)
        question, answer = (" ".join(generator.choices(words, k=int(n) + 1)) for n in sizes)
        yield f"{question} #{row}", answer


def write_pairs(
    pairs: Iterable[Sequence[str]], path: Path, more_columns: Sequence[str] = ()
) -> Path:
    if path.suffix != ".csv":
        return write_records(({"question": q, "answer": a} for q, a in pairs), path)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "answer", *more_columns])
        writer.writerows(pairs)
    return path


def write_records(records: Iterable[Any], path: Path) -> Path:
    opening, between, closing = ("[", ", ", "]") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w", encoding="utf-8") as file:
        for index, record in enumerate(records):
            file.write((between if index else opening) + json.dumps(record, ensure_ascii=False))
        file.write(closing)
    return path


if __name__ == "__main__":
    write_pairs(made_pairs(int(sys.argv[1])), Path(sys.argv[2]))
