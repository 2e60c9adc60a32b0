"""`dataprep build` beside batched `datasets.map`, as whole processes, start-up included.

python -m benchmarks.build_speed [PAIRS] --tokenizer NAME [--dialogs] [--trl]
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import TypeVar

from benchmarks import corpus, measure
from benchmarks.rivals import MAX_LEN

# Enough that starting the processes no longer decides which `num_proc` is best.
TRIAL_ROWS = 100_000
WARM_UP_ROWS = 1000
T = TypeVar("T")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, help="Any pair file. Default: made here.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dialogs", action="store_true", help="Recut each pair as a dialog.")
    parser.add_argument("--trl", action="store_true", help="Also time trl on the trial rows.")
    args = parser.parse_args()
    measure.print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def write(stem: str, rows: int) -> Path:
            pairs = corpus.read_pairs(args.pairs) if args.pairs else corpus.made_pairs(rows)
            if args.dialogs:
                dialogs = map(corpus.as_dialog, islice(pairs, rows))
                return corpus.write_records(dialogs, folder / f"{stem}.jsonl")
            return corpus.write_pairs(islice(pairs, rows), folder / f"{stem}.csv")

        def rival(kind: str, path: Path, processes: int) -> float:
            return measure.run(
                "-m", "benchmarks.rivals", kind, path, args.tokenizer, processes
            ).seconds

        def ours(path: Path) -> measure.Run:
            flags = "--tokenizer", args.tokenizer, "--max-len", MAX_LEN, "--out", folder / "out"
            run = measure.dataprep("build", path, *flags)
            shutil.rmtree(folder / "out")
            return run

        trial, whole = write("trial", min(TRIAL_ROWS, args.rows)), write("whole", args.rows)
        trials = {count: rival("map", trial, count) for count in (1, os.cpu_count() or 1)}
        best = min(trials, key=trials.__getitem__)
        print("trial, by num_proc:", {count: f"{taken:.1f} s" for count, taken in trials.items()})
        if args.trl:
            by_trl = rival("trl", trial, max(trials))
            print(f"trial: trl {by_trl:.1f} s, dataprep {ours(trial).seconds:.1f} s")
        few = write("few", min(WARM_UP_ROWS, args.rows))

        def warm(run: Callable[[Path], T], times: int) -> list[T]:
            """So that neither side reads its libraries or its input from the disk."""
            run(few)
            measure.preload(whole)
            return [run(whole) for _ in range(times)]

        # On both sides of the long run, since a shared machine's speed drifts.
        runs = warm(ours, 2)
        [theirs] = warm(lambda path: rival("map", path, best), 1)
        runs += warm(ours, 2)
        seconds = [run.seconds for run in runs]
        print(
            f"{args.tokenizer}, {whole.stat().st_size / 1e6:.0f} MB: datasets.map {theirs:.1f} s "
            f"(num_proc {best}); dataprep {mean(seconds):.1f} s "
            f"({', '.join(f'{taken:.1f}' for taken in seconds)}), "
            f"{max(run.megabytes for run in runs):.0f} MB; "
            f"{theirs / mean(seconds):.1f}× as fast"
        )


if __name__ == "__main__":
    main()
