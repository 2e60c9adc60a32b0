"""Real training of a small Llama under each way of batching.

python -m benchmarks.training speed|quality FILE...

speed: tokens a second and peak memory over an epoch, each way in a process of its own.
quality: held-out loss after an epoch, over three seeds, at equal tokens a step.
"""

import json
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers.trainer_pt_utils import LengthGroupedSampler

import dataprep
from benchmarks import corpus, measure

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
VOCABULARY, MAX_LEN, BATCH_SIZE, BUDGET = 2048, 256, 8, 1024
ROWS_A_FILE = {"speed": 1000, "quality": 3000}
Batch = dict[str, torch.Tensor]
Step = list[tuple[Batch, float]]


def prepare(paths: list[str], rows: int, out: Path) -> dataprep.Prepared:
    """With a tokenizer trained on the data, whose few logits keep a step cheap."""
    pairs = [pair for path in paths for pair in list(corpus.read_pairs(Path(path)))[:rows]]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        initial_alphabet=alphabet,
        special_tokens=["</s>"],
        show_progress=False,
    )
    backend.train_from_iterator((text for pair in pairs for text in pair), trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    records = [{"question": question, "answer": answer} for question, answer in pairs]
    return dataprep.build(records, tokenizer=tokenizer, max_len=MAX_LEN, val_size=0.1, out=out)


def new_model(seed: int) -> Any:
    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_attention_heads=4, use_cache=False, **sizes
    )
    return transformers.LlamaForCausalLM(config).to(DEVICE)


def loss_of(model: Any, batch: Batch) -> torch.Tensor:
    return model(**{name: tensor.to(DEVICE) for name, tensor in batch.items()}).loss


def train(model: Any, steps: Iterator[Step], count: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, count // 20, count)
    for step in steps:
        for batch, weight in step:
            (loss_of(model, batch) * weight).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def time_one_way(folder: str, way: str) -> None:
    data, model = dataprep.load(folder), new_model(0)
    rows, collator = data.dataset().to_list(), data.collator()
    lengths = [len(row["input_ids"]) for row in rows]
    order = torch.randperm(len(rows)).tolist()
    if way == "group_by_length":
        order = list(LengthGroupedSampler(BATCH_SIZE, lengths=lengths))
    if way == "whole-dataset padding":
        collator = data.collator(pad_to_multiple_of=max(lengths))
    groups = [order[at : at + BATCH_SIZE] for at in range(0, len(order), BATCH_SIZE)]
    batches: Any = (collator([rows[index] for index in group]) for group in groups)
    if way.startswith("dataprep"):
        batches = groups = data.loader(max_tokens=BUDGET, pack="packed" in way)
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    train(model, ([(batch, 1.0)] for batch in batches), len(groups))
    peak = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
        peak = torch.cuda.max_memory_allocated()
    print(json.dumps([sum(lengths) / (time.perf_counter() - started), peak, len(groups)]))


def speed(data: dataprep.Prepared) -> None:
    ways = "whole-dataset padding", "random", "group_by_length", "dataprep", "dataprep, packed"
    for way in ways:
        command = [sys.executable, "-m", "benchmarks.training", "one", str(data.path), way]
        rate, peak, steps = json.loads(subprocess.check_output(command))
        print(
            f"{way:22} {rate:7,.0f} real tokens/s, peak {peak / 1e6:4.0f} MB, {steps} steps",
            flush=True,
        )


def random_steps(data: dataprep.Prepared, count: int, seed: int) -> Iterator[Step]:
    """Random rows in `count` steps. Each is computed in parts of like length, which changes no
    gradient and saves the padding's time."""
    rows, collator = data.dataset().to_list(), data.collator()
    for group in np.array_split(np.random.default_rng(seed).permutation(len(rows)), count):
        by_length = sorted((rows[index] for index in group), key=lambda row: len(row["input_ids"]))
        parts = [
            collator(part)
            for part in (by_length[: len(by_length) // 2], by_length[len(by_length) // 2 :])
            if part
        ]
        tokens = [int((part["labels"][:, 1:] != -100).sum()) for part in parts]
        yield [(part, number / sum(tokens)) for part, number in zip(parts, tokens, strict=True)]


def held_out_loss(folder: Path, accumulation: int, way: str, seed: int) -> float:
    torch.set_num_threads(1)
    data, model = dataprep.load(folder), new_model(seed)
    options = {"max_tokens": BUDGET // accumulation, "accumulation": accumulation, "seed": seed}
    steps = list(data.loader(**options).steps())
    train(
        model, random_steps(data, len(steps), seed) if way == "random" else iter(steps), len(steps)
    )
    [held_out] = data.loader("validation", max_tokens=BUDGET, accumulation=sys.maxsize).steps()
    with torch.no_grad():
        return sum(loss_of(model, batch).item() * weight for batch, weight in held_out)


def quality(data: dataprep.Prepared) -> None:
    """Each plan beside random rows in as many steps, and so with as many tokens a step."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs = {
            (count, way): [
                pool.submit(held_out_loss, data.path, count, way, seed) for seed in range(3)
            ]
            for count in (1, 4)
            for way in ("random", "dataprep")
        }
        for (count, way), futures in runs.items():
            losses = [future.result() for future in futures]
            each = ", ".join(f"{loss:.3f}" for loss in losses)
            print(
                f"accumulation {count}, {way:8}: {statistics.mean(losses):.3f} ({each})", flush=True
            )


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    if job == "one":
        time_one_way(*arguments)
    else:
        measure.print_machine()
        with tempfile.TemporaryDirectory() as scratch:
            prepared = prepare(arguments, ROWS_A_FILE[job], Path(scratch, "out"))
            {"speed": speed, "quality": quality}[job](prepared)
