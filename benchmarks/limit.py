"""Train a one-layer Llama with and without `dataprep.limit`.

MALLOC_ARENA_MAX=1 python -m benchmarks.limit [FILE] [--steps N]

FILE has questions and answers, and is by default what benchmarks/corpus.py makes. The trainers of
one comparison take turns step by step, each in a thread of its own, so that a machine whose speed
drifts slows them alike. A trainer's time includes the call of `limit`, with its scan of the
lengths, its check of the loss and its pass on the worst shape. The variable makes the threads share
one heap. With a heap each, their page faults differ by more than `limit` costs.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import islice
from pathlib import Path
from threading import Condition
from typing import Any

import datasets
import numpy as np
import torch
import transformers

import dataprep
from benchmarks import corpus, measure
from dataprep.planning import step_cutting
from dataprep.planning.shapes import Budget

ROWS, MAX_LEN, BUDGET, WIDTH = 960, 1024, 2048, 256
BATCH_SIZE, ACCUMULATION = 8, 2
# The longest of the short rows, and the length at which a whole batch just fits the budget.
SHORT_ROWS, EQUAL_ROWS = 128, BUDGET // BATCH_SIZE


@dataclass
class Way:
    name: str
    rows: list[dict[str, Any]]
    budget: int | None = None
    batch_size: int = BATCH_SIZE
    sampling: str = "random"
    # What was measured.
    seconds: float = 0.0
    processor_seconds: float = 0.0
    tokens: int = 0
    worst_batch: int = 0
    passes: int = 0


class Turns:
    """Lets one way run at a time, and charges it for that time."""

    def __init__(self, ways: list[Way]) -> None:
        self._waiting, self._condition, self._since = list(ways), Condition(), (0.0, 0.0)

    def take(self, way: Way) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._waiting[0] is way)
        self._since = time.perf_counter(), time.process_time()

    def give(self, way: Way, is_done: bool = False) -> None:
        way.seconds += time.perf_counter() - self._since[0]
        way.processor_seconds += time.process_time() - self._since[1]
        with self._condition:
            self._waiting.pop(0)
            if not is_done:
                self._waiting.append(way)
            self._condition.notify_all()


class TakesTurns(transformers.TrainerCallback):
    def __init__(self, turns: Turns, way: Way) -> None:
        self._turns, self._way = turns, way

    def on_step_end(self, *args: Any, **keywords: Any) -> None:
        self._turns.give(self._way)
        self._turns.take(self._way)


def make_trainer(way: Way, data: dataprep.Prepared, steps: int = -1) -> Any:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(data.tokenizer()),
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=1,
        num_attention_heads=4,
    )
    args = transformers.TrainingArguments(
        str(data.path.with_name("run")),
        per_device_train_batch_size=way.batch_size,
        gradient_accumulation_steps=BATCH_SIZE * ACCUMULATION // way.batch_size,
        train_sampling_strategy=way.sampling,
        num_train_epochs=1,
        max_steps=steps,
        data_seed=0,
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=torch.cuda.is_available(),
    )
    model = transformers.LlamaForCausalLM(config)
    trainer = transformers.Trainer(model, args, data.collator(), way.rows)
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def train(way: Way, trainer: Any, turns: Turns) -> None:
    def count(module: Any, inputs: Any) -> None:
        if torch.is_grad_enabled():
            way.tokens, way.passes = way.tokens + inputs[0].numel(), way.passes + 1
            way.worst_batch = max(way.worst_batch, inputs[0].numel())

    trainer.model.get_input_embeddings().register_forward_pre_hook(count)
    trainer.add_callback(TakesTurns(turns, way))
    turns.take(way)
    try:
        if way.budget:
            with redirect_stderr(StringIO()):
                dataprep.limit(trainer, way.budget)
        trainer.train()
    finally:
        turns.give(way, is_done=True)


def compare(title: str, ways: list[Way], data: dataprep.Prepared, steps: int) -> None:
    """Each ratio is the first way's time over this way's."""
    trainers, turns = [make_trainer(way, data, steps) for way in ways], Turns(ways)
    with ThreadPoolExecutor(len(ways)) as threads:
        list(threads.map(train, ways, trainers, [turns] * len(ways)))
    print(title)
    for way in ways:
        print(
            f"  {way.name:16} {way.seconds:5.1f} s, {ways[0].seconds / way.seconds:.2f}×; "
            f"{way.processor_seconds:5.1f} processor s, "
            f"{ways[0].processor_seconds / way.processor_seconds:.2f}×; {way.passes} passes of "
            f"{way.tokens:,} tokens; worst batch {way.worst_batch:,}",
            flush=True,
        )


def timed(title: str, work: Callable[[], Any]) -> None:
    started = time.process_time()
    with redirect_stderr(StringIO()):
        work()
    print(f"  {title}: {(time.process_time() - started) * 1000:,.1f} processor ms", flush=True)


def time_the_parts(rows: list[dict[str, Any]], data: dataprep.Prepared) -> None:
    print("The call of limit, and the cutter")
    table = datasets.Dataset.from_list(rows)
    for copies in (1, 10):
        trainer = make_trainer(Way("", rows * copies), data)
        timed(f"a list of {len(rows) * copies:,} rows", partial(dataprep.limit, trainer))
    for copies in (10, 100):
        trainer = make_trainer(Way("", datasets.concatenate_datasets([table] * copies)), data)
        timed(f"a Dataset of {len(rows) * copies:,} rows", partial(dataprep.limit, trainer))
    lengths = np.array([len(row["input_ids"]) for row in rows])
    for size in (16, 160, 1600):
        step, targets = np.resize(lengths, size), np.zeros(size, np.int64)
        bound = step_cutting.Bound.around(step, targets, Budget(max_tokens=BUDGET), size)
        cut = partial(step_cutting.cut, step, targets, bound, pass_cost=50)
        timed(f"a step of {size:,} rows", cut)


def shortened(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each row keeps the same part of its length. All tokens are trained."""
    made = []
    for row in rows:
        length = max(len(row["input_ids"]) * SHORT_ROWS // MAX_LEN, 8)
        ids = row["input_ids"][:length]
        made.append({"input_ids": ids, "labels": ids})
    return made


def of_one_length(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each row is cut or repeated to the same length. All tokens are trained."""
    all_ids = [np.resize(row["input_ids"], EQUAL_ROWS).tolist() for row in rows]
    return [{"input_ids": ids, "labels": ids} for ids in all_ids]


def main(path: str | None, steps: int) -> None:
    measure.print_machine()
    pairs = corpus.read_pairs(Path(path)) if path else corpus.made_pairs(ROWS)
    records = [{"question": question, "answer": answer} for question, answer in islice(pairs, ROWS)]
    with tempfile.TemporaryDirectory() as scratch:
        data = dataprep.build(records, tokenizer="bytes", max_len=MAX_LEN, out=Path(scratch, "out"))
        rows = data.dataset().to_list()
        dataprep.limit(make_trainer(Way("", rows), data, steps=1), BUDGET).train()  # to warm up
        ways = [
            Way("stock", rows),
            Way("limit", rows, BUDGET),
            Way("batch_rebalance", rows, sampling="batch_rebalance"),
        ]
        compare(f"Batch 8, accumulation 2, rows of up to {MAX_LEN:,} tokens", ways, data, steps)
        short = shortened(rows)
        ways = [Way("stock", short, batch_size=1), Way("limit", short, BUDGET, batch_size=1)]
        compare(f"Batch 1, accumulation 16, rows of up to {SHORT_ROWS} tokens", ways, data, steps)
        equal = of_one_length(rows)
        ways = [Way("stock", equal), Way("limit", equal, BUDGET), Way("stock again", equal)]
        compare(f"Batch 8, accumulation 2, all rows of {EQUAL_ROWS} tokens", ways, data, steps)
        time_the_parts(rows, data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--steps", type=int, default=-1, help="The default is one epoch.")
    chosen = parser.parse_args()
    main(chosen.path, chosen.steps)
