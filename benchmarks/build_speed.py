"""`dataprep build` beside batched `datasets.map`, as whole processes, start-up included.

python -m benchmarks.build_speed PAIRS --tokenizer NAME [--form FORM ...] [--template FILE]
"""

import argparse
import os
import tempfile
from itertools import islice
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from benchmarks import corpus, measure, row_forms

WARM_UP_ROWS = 1000
# No layout can stand for a template that changes the texts, so every row takes the slow lane.
REWRITING = "{{% filter replace('  ', ' ') %}}{}{{% endfilter %}}"


def with_template(name: str, template: Path | None, needs_jinja: bool, folder: Path) -> str:
    """A tokenizer that both sides load, with the template in it."""
    if not template and not needs_jinja:
        return name
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    text = template.read_text("utf-8") if template else tokenizer.chat_template
    tokenizer.chat_template = REWRITING.format(text) if needs_jinja else text
    for kind in ("bos_token", "eos_token"):  # another model's template may print them
        setattr(tokenizer, kind, getattr(tokenizer, kind) or tokenizer.eos_token)
    tokenizer.save_pretrained(folder / "tokenizer")
    return str(folder / "tokenizer")


def compare(folder: Path, few: Path, whole: Path, tokenizer: str, processes: int, task: str) -> str:
    def ours(path: Path) -> measure.Run:
        # The rival also tokenizes languages that the vocabulary lacks.
        flags = "--tokenizer", tokenizer, "--task", task, "--max-unknown", 1
        return measure.build(folder, path, *flags)

    def rival(path: Path) -> float:
        return measure.run("-m", "benchmarks.rival", tokenizer, path, processes, task).seconds

    # So that neither side reads its libraries or its input from the disk.
    rival(few)
    ours(few)
    measure.preload(whole)
    # On both sides of the long run, since a shared machine's speed drifts.
    before, theirs, after = ours(whole), rival(whole), ours(whole)
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, HF_ASSETS_CACHE=empty):
        first = ours(whole).seconds
    seconds = mean([before.seconds, after.seconds])
    return (
        f"datasets.map {theirs:.1f} s; dataprep {seconds:.1f} s ({before.seconds:.1f}, "
        f"{after.seconds:.1f}), {max(before.megabytes, after.megabytes):.0f} MB: "
        f"{theirs / seconds:.1f}×, and {theirs / first:.1f}× with a new tokenizer"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="Any pair file.")
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--task", choices=["auto", "causal"], default="auto")
    parser.add_argument("--template", type=Path, help="In place of the tokenizer's.")
    parser.add_argument("--form", nargs="+", choices=["pair", *row_forms.FORMS], default=["pair"])
    parser.add_argument("--needs-jinja", action="store_true", help="Measure the slow lane.")
    parser.add_argument("--num-proc", type=int, default=os.cpu_count(), help="The rival's.")
    args = parser.parse_args()
    measure.print_machine()
    for form in args.form:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            tokenizer = with_template(args.tokenizer, args.template, args.needs_jinja, folder)
            few, whole = (
                row_forms.write(form, islice(corpus.read_pairs(args.pairs), rows), folder / stem)
                for stem, rows in (("few", WARM_UP_ROWS), ("whole", args.rows))
            )
            result = compare(folder, few, whole, tokenizer, args.num_proc, args.task)
            print(f"{form}: {result}", flush=True)


if __name__ == "__main__":
    main()
