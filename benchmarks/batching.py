"""Planning, padding, packing and loading: python -m benchmarks.batching PAIRS"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from torch.utils.data import DataLoader
from transformers import DataCollatorForSeq2Seq
from transformers.trainer_pt_utils import LengthGroupedSampler

import dataprep
from benchmarks import measure
from dataprep.options.declarations import BatchOptions
from dataprep.planning.plan import BatchPlan, budget_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def tokens_a_second(loader: Iterable[Any]) -> float:
    started = time.perf_counter()
    tokens = sum(int(batch["attention_mask"].sum()) for batch in loader)
    return tokens / (time.perf_counter() - started)


def main(path: str) -> None:
    measure.print_machine()
    lengths = np.random.default_rng(0).lognormal(5.4, 0.7, 5_000_000).astype(np.int64).clip(1, 2048)
    listed = lengths.tolist()
    ours = seconds(lambda: list(dataprep.TokenBudgetSampler(lengths, max_tokens=8192)))
    theirs = seconds(lambda: list(LengthGroupedSampler(8, lengths=listed)))
    print(f"An epoch of 5M rows: {ours:.1f} s; LengthGroupedSampler {theirs:.1f} s")
    for pack in (False, True):
        options = BatchOptions(max_tokens=8192, rows_per_step=32, pack=pack)
        plan = BatchPlan({"train": (lengths, None)}, options, budget_for(options, 2048, None))
        print(f"The plan's figures at 32 rows a step, {pack=}: {seconds(plan.to_dict):.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        data = dataprep.build(path, model=MODEL, max_len=2048, max_tokens=8192, out=f"{folder}/out")
        print(f"Padding at --max-tokens 8192: {data.plan().padding_fraction:.2%}")
        print(f"Real tokens when packed: {1 - data.plan(pack=True).padding_fraction:.2%}")
        collator = DataCollatorForSeq2Seq(data.tokenizer(), pad_to_multiple_of=8)
        rival = DataLoader(
            data.dataset(), batch_sampler=list(data.plan().rows()), collate_fn=collator
        )
        ours, theirs = (
            max(tokens_a_second(loader) for _ in range(2)) for loader in (data.loader(), rival)
        )
        print(
            f"Loader: {ours / 1e6:.1f}M tokens/s; datasets with DataCollatorForSeq2Seq on the same "
            f"batches {theirs / 1e6:.2f}M; {ours / theirs:.1f}× as fast"
        )


if __name__ == "__main__":
    main(sys.argv[1])
