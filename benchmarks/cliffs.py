"""Inputs of odd shapes, each beside as many bytes of ordinary rows, and inputs whose time must
grow no faster than they do, each at two sizes:

python -m benchmarks.cliffs PAIRS --tokenizer NAME [--only CLIFF ...] [--messages N]
"""

import argparse
import random
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain, cycle, islice, repeat
from pathlib import Path

from benchmarks import corpus, growth, measure, row_forms
from benchmarks.corpus import Pair
from benchmarks.row_forms import said

Pairs = Iterator[Pair]
ROWS = 40_000
LARGE_EXPORT = "large_help_desk"


def joined(pairs: Pairs, size: int) -> str:
    """Text of about so many bytes."""
    texts = []
    while size > 0:
        texts.append(pair := next(pairs))
        size -= len(" ".join(pair).encode())
    return " ".join(chain(*texts))


def many_files(pairs: Pairs, stem: Path) -> Path:
    stem.mkdir()
    for number, pair in enumerate(islice(pairs, 3000)):
        corpus.write_pairs([pair], stem / f"{number}.csv")
    return stem


def long_dialog(pairs: Pairs, stem: Path) -> Path:
    exchanges = ((said("user", q), said("assistant", a)) for q, a in islice(pairs, 7473))
    return corpus.write_records([{"messages": [*chain(*exchanges)]}], stem.with_suffix(".jsonl"))


def huge_cell(pairs: Pairs, stem: Path) -> Path:
    return row_forms.write("pair", [(joined(pairs, 15_000_000), "Yes")], stem)


def huge_special_cell(pairs: Pairs, stem: Path) -> Path:
    """It spells a special token, so only the reference can take it."""
    return row_forms.write("pair", [(f"<|im_end|> {joined(pairs, 15_000_000)}", "Yes")], stem)


def huge_decomposed_cell(pairs: Pairs, stem: Path) -> Path:
    """It isn't in NFC, so Qwen's tokenizer changes it."""
    return row_forms.write("pair", [(f"cafe\u0301 {joined(pairs, 15_000_000)}", "Yes")], stem)


def one_letter(pairs: Pairs, stem: Path) -> Path:
    return row_forms.write("pair", repeat(("a", "b"), 2_000_000), stem)


def one_number(pairs: Pairs, stem: Path) -> Path:
    """About as short as rows can be when no two are the same."""
    return row_forms.write("pair", ((str(number), "b") for number in range(1_000_000)), stem)


def many_columns(pairs: Pairs, stem: Path) -> Path:
    others = [str(number) for number in range(3000)]
    rows = ([*pair, *others] for pair in islice(pairs, 1500))
    return corpus.write_pairs(rows, stem.with_suffix(".csv"), [f"column {n}" for n in others])


def own_roles(pairs: Pairs, stem: Path) -> Path:
    generator = random.Random(0)

    def record(own: list[Pair]) -> dict[str, object]:
        roles = ["user", *generator.choices(("user", "assistant"), k=22), "assistant"]
        return {"messages": list(map(said, roles, chain(*own)))}

    records = (record(list(islice(pairs, 12))) for _ in range(ROWS // 12))
    return corpus.write_records(records, stem.with_suffix(".jsonl"))


def own_tools(pairs: Pairs, stem: Path) -> Path:
    return row_forms.write("own_tools", islice(pairs, ROWS // 2), stem)


def all_too_long(pairs: Pairs, stem: Path) -> Path:
    return row_forms.write(
        "pair", ((joined(pairs, 4500), joined(pairs, 4500)) for _ in range(2200)), stem
    )


def all_rejected(pairs: Pairs, stem: Path) -> Path:
    """But for one, since a build needs a row."""
    unanswered = ((" ".join(pair), "") for pair in islice(pairs, ROWS))
    return row_forms.write("pair", chain([("a", "b")], unanswered), stem)


def long_word(pairs: Pairs, stem: Path) -> Path:
    word = "".join(filter(str.isalpha, joined(pairs, 3_000_000))).encode()[:1_000_000]
    return row_forms.write("pair", [(word.decode(errors="ignore"), "Yes")], stem)


CLIFFS: dict[str, Callable[[Pairs, Path], Path]] = {
    make.__name__: make
    for make in (
        *(many_files, long_dialog, huge_cell, one_letter, huge_decomposed_cell, huge_special_cell),
        *(one_number, many_columns, own_roles, own_tools, all_too_long, all_rejected, long_word),
    )
}


def ordinary(pairs: Pairs, size: int) -> Pairs:
    while size > 0:
        yield (pair := next(pairs))
        size -= len(",".join(pair).encode()) + 4


def print_beside_pairs(
    name: str, odd: Path, flags: list[str], pairs: Pairs, tokenizer: str, repeats: int
) -> None:
    folder = odd.parent
    size = sum(path.stat().st_size for path in (odd.iterdir() if odd.is_dir() else [odd]))
    usual = row_forms.write("pair", ordinary(pairs, size), folder / "usual")
    usual_runs, odd_runs = [], []
    for _ in range(repeats):
        usual_runs.append(measure.build(folder, usual, "--tokenizer", tokenizer))
        odd_runs.append(measure.build(folder, odd, *flags, "--tokenizer", tokenizer))
    usual_run, odd_run = min(usual_runs), min(odd_runs)
    print(
        f"{name}: {size / 1e6:.1f} MB in {odd_run.seconds:.1f} s, against "
        f"{usual_run.seconds:.1f} s: {odd_run.seconds / usual_run.seconds:.2f}×, and "
        f"{max(run.megabytes for run in odd_runs):.0f} MB",
        flush=True,
    )


def main() -> None:
    names = [*CLIFFS, *growth.CASES, LARGE_EXPORT]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--tokenizer", required=True)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--messages", type=int, default=5_000_000, help=f"For {LARGE_EXPORT}.")
    args = parser.parse_args()
    measure.print_machine()
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            pairs, others = corpus.read_pairs(args.pairs), corpus.read_pairs(args.pairs)
            if name in growth.CASES:
                growth.print_growth(name, list(islice(pairs, ROWS)), Path(folder))
            elif name == LARGE_EXPORT:
                odd = growth.write_export(cycle(pairs), args.messages, Path(folder, "odd.csv"))
                flags = growth.EXPORT_FLAGS
                print_beside_pairs(name, odd, flags, cycle(others), args.tokenizer, repeats=1)
            else:
                odd = CLIFFS[name](pairs, Path(folder, "odd"))
                print_beside_pairs(name, odd, [], others, args.tokenizer, repeats=2)


if __name__ == "__main__":
    main()
