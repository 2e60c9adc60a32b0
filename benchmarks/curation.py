"""The figures of the curation steps: python -m benchmarks.curation WORK PAIRS

accuracy   near-duplicates that are planted among the real rows of PAIRS
speed      --near-duplicates beside a plain build, and beside datasketch (pip install datasketch)
clean      how many rows of PAIRS all cleaning and redaction change, and in what time
usual      what most users turn on, for PAIRS as two sources, beside a plain build
functions  --map and --filter beside a plain build, for a tenth of PAIRS and for all
scale      every step on, for a random tenth of PAIRS and for all, with the shares achieved
"""

import argparse
import random
import tempfile
from collections.abc import Callable, Iterator
from itertools import compress, islice
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

import dataprep
from benchmarks import corpus, measure
from benchmarks.corpus import Pair

REWRITING = "--clean", "html,quotes,signatures,mojibake", "--redact", "email,phone,card"
LEAST_WORDS = 80
FUNCTIONS = """
def pair(record): return {"prompt": record["question"], "response": record["answer"]}
def keep(row): return len(row["messages"][-1]["content"]) > 3
"""
USUAL_STEPS = """
clean = ["html", "quotes", "signatures", "mojibake"]
redact = ["email", "phone", "card"]
near_duplicates = true
val_size = 0.01
"""
OTHER_STEPS = """
exclude = "test.csv"
dedupe = true
sample = {sample}
where = "length(answer) > 3"
split_by = "question"
"""
SOURCES = """
[[source]]
input = "first.csv"
share = 0.7

[[source]]
input = "second.csv"
share = 0.3
"""


def near_copy(pair: Pair, generator: random.Random) -> Pair:
    """It differs in case, spacing, a greeting or one word."""
    question, answer = pair
    words = answer.split(" ")
    words[generator.randrange(len(words))] = "something"
    return generator.choice(
        [
            (question.upper(), answer.lower()),
            (question.replace(" ", "  "), answer.replace(". ", ".\n")),
            (f"Hello, I have a question. {question}", answer),
            (question, " ".join(words)),
        ]
    )


def beside_a_plain_build(folder: Path, path: Path, *flags: str) -> tuple[float, float]:
    """The medians of three runs each, in turn. The folder of the last has the flags."""
    measure.preload(path)
    runs = [[measure.build(folder, path, *more).seconds for more in ((), flags)] for _ in range(3)]
    plain, flagged = map(median, zip(*runs, strict=True))
    print(f"{flagged:.1f} s, against {plain:.1f} s for a plain build: {flagged / plain:.2f}×")
    return plain, flagged


def accuracy(folder: Path, path: Path) -> None:
    generator = random.Random(0)
    pairs = [p for p in corpus.read_pairs(path) if len(" ".join(p).split()) >= LEAST_WORDS]
    copies = [near_copy(pair, generator) for pair in generator.sample(pairs, len(pairs) // 2)]
    planted = corpus.write_pairs([*pairs, *copies], folder / "planted.csv")
    data = dataprep.build(planted, near_duplicates=True, tokenizer="bytes", out=folder / "out")
    reasons = pq.read_table(data.path / "ledger")["reason"].to_pylist()
    dropped = [bool(reason and "near-duplicate" in reason) for reason in reasons]
    found = sum(dropped[len(pairs) :])
    print(
        f"{len(pairs):,} rows and {len(copies):,} copies: precision {found / sum(dropped):.4f}, "
        f"recall {found / len(copies):.4f}"
    )


def speed(folder: Path, path: Path) -> None:
    def with_copies() -> Iterator[Pair]:
        generator, pairs = random.Random(0), corpus.read_pairs(path)
        while block := list(islice(pairs, 1000)):
            yield from block[:900]
            yield from (near_copy(pair, generator) for pair in block[: len(block[900:])])

    planted = corpus.write_pairs(with_copies(), folder / "planted.csv")
    plain, flagged = beside_a_plain_build(folder, planted, "--near-duplicates")
    rival = measure.run("-m", "benchmarks.minhash_rival", planted).seconds
    print(
        f"datasketch: {rival:.0f} s, which is {rival / flagged:.1f}× the whole build, and "
        f"{rival / (flagged - plain):.0f}× what the flag adds to it"
    )


def clean(folder: Path, path: Path) -> None:
    beside_a_plain_build(folder, path, *REWRITING)
    changes = pq.read_table(folder / "out/ledger")["changes"]
    print(f"{len(changes) - changes.null_count:,} of {len(changes):,} rows changed")


def usual(folder: Path, path: Path) -> None:
    total, pairs = sum(1 for _ in corpus.read_pairs(path)), corpus.read_pairs(path)
    halves = [
        corpus.write_pairs(islice(pairs, total // 2), folder / f"{name}.csv")
        for name in ("first", "second")
    ]
    (folder / "mix.toml").write_text(USUAL_STEPS + SOURCES)
    runs = []
    for _ in range(3 if total <= 10**6 else 1):
        runs.append(
            (measure.build(folder, *halves), measure.build(folder, "--config", folder / "mix.toml"))
        )
    plain, curated = (median(run.seconds for run in side) for side in zip(*runs, strict=True))
    megabytes = max(run.megabytes for _, run in runs)
    print(f"{curated:.1f} s and {megabytes:.0f} MB, against {plain:.1f} s: {curated / plain:.2f}×")


def functions(folder: Path, path: Path) -> None:
    steps = folder / "steps.py"
    steps.write_text(FUNCTIONS)
    total = sum(1 for _ in corpus.read_pairs(path))
    tenth = corpus.write_pairs(islice(corpus.read_pairs(path), total // 10), folder / "tenth.csv")
    for rows in (tenth, path):
        beside_a_plain_build(folder, rows, "--map", f"{steps}:pair", "--filter", f"{steps}:keep")


def scale(folder: Path, path: Path) -> None:
    total, runs = sum(1 for _ in corpus.read_pairs(path)), []
    for rows in (total // 10, total):
        # At random, since a row's language and cost may go with its place in the file.
        is_drawn = np.random.default_rng(0).permutation(total) < rows
        pairs = compress(corpus.read_pairs(path), is_drawn)
        for name, count in (("test", 1000), ("first", rows // 2), ("second", rows // 2)):
            corpus.write_pairs(islice(pairs, count), folder / f"{name}.csv")
        # So that the rows which stay grow as the input does, however many are near-duplicates.
        (folder / "mix.toml").write_text(
            USUAL_STEPS + OTHER_STEPS.format(sample=rows // 2) + SOURCES
        )
        runs.append(measure.build(folder, "--config", folder / "mix.toml"))
        size = sum((folder / f"{name}.csv").stat().st_size for name in ("first", "second")) / 1e6
        seconds, megabytes = runs[-1]
        print(f"{rows:,} rows, {size:.0f} MB: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
    print(f"Ten times the rows take {runs[1].seconds / runs[0].seconds:.1f}× the time")
    data = dataprep.load(folder / "out")
    train, start, trained = data.dataset("train").data.table, 0, []
    for source in data.report().to_dict()["sources"]:
        parts = train["labels"].slice(start, source["rows"]).chunks
        trained.append(sum(pc.sum(pc.not_equal(part.flatten(), -100)).as_py() for part in parts))
        start += source["rows"]
    print("Shares of the stored labels:", [round(count / sum(trained), 5) for count in trained])


def main() -> None:
    works: dict[str, Callable[[Path, Path], None]] = {
        work.__name__: work for work in (accuracy, speed, clean, usual, functions, scale)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("pairs", type=Path)
    args = parser.parse_args()
    measure.print_machine()
    with tempfile.TemporaryDirectory() as folder:
        works[args.work](Path(folder), args.pairs)


if __name__ == "__main__":
    main()
