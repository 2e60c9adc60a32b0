"""The time of an answer beside that of its imports: python -m benchmarks.fit_speed

Whole processes take turns, and the figures are medians of five.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

from benchmarks import measure

CONFIGS = Path(__file__).parents[1] / "examples/configs"
# PEFT imports it where it is installed, and `fit` doesn't.
WITHOUT_BITSANDBYTES = "import sys; sys.modules['bitsandbytes'] = None"
# A config, its model's class, and the flags.
CASES = [
    ("qwen2.5-7b", "Qwen2ForCausalLM", "1x2048 --method qlora --precision bf16"),
    ("qwen2.5-7b", "Qwen2ForCausalLM", "4x2048 --method lora --precision bf16 --autocast bf16"),
    ("fred-t5-1.7b", "T5ForConditionalGeneration", "2x512+512 --optimizer adafactor"),
    ("qwen3-30b-a3b", "Qwen3MoeForCausalLM", "1x2048 --method lora --precision bf16"),
]


def seconds(*arguments: str) -> tuple[float, float]:
    """Until the first line of output, which is the verdict, and until the end."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=PIPE, stderr=PIPE, text=True) as run:
        assert run.stdout is not None
        run.stdout.readline()
        first_line = time.perf_counter() - started
        _, errors = run.communicate()
    if run.returncode not in (0, 3):  # 3 is "does not fit"
        raise SystemExit(errors)
    return first_line, time.perf_counter() - started


if __name__ == "__main__":
    measure.print_machine()
    for name, kind, flags in CASES:
        importing = "-c", f"{WITHOUT_BITSANDBYTES}; import peft; from transformers import {kind}"
        fitting = "-m", "dataprep", "fit", "--model", str(CONFIGS / f"{name}.json"), "--gpu", "3090"
        turns = [
            (seconds(*importing)[1], *seconds(*fitting, "--shape", *flags.split()))
            for _ in range(5)
        ]
        imports, verdict, whole = map(statistics.median, zip(*turns, strict=True))
        print(
            f"{name} {flags}: imports {imports:.1f} s, verdict {verdict / imports:.2f}×, "
            f"with its remedies {whole / imports:.2f}×",
            flush=True,
        )
