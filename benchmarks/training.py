"""Train a small Llama under Trainer with each way of batching.

python -m benchmarks.training FILE... [--seeds N] [--way NAME]...

Each run is one epoch, in a process of its own. The ways take turns, once for each seed, so that a
machine whose speed drifts slows them alike.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import dataprep
from benchmarks import corpus, measure

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
VOCABULARY, MAX_LEN, ROWS_A_FILE = 2048, 256, 2000
BATCH_SIZE, ACCUMULATION = 8, 2
STEP, CAP = BATCH_SIZE * ACCUMULATION, BATCH_SIZE * MAX_LEN
# A name of transformers' `train_sampling_strategy`, or the keywords of `trainer_kwargs`.
WAYS: dict[str, Any] = {
    "random": "random",
    "random, in our order": "sequential",
    "group_by_length": "group_by_length",
    "batch_rebalance": "batch_rebalance",
    "fill": {"max_tokens": CAP // 2, "rows_per_step": "fill"},
    "rows_per_step": {"max_tokens": CAP, "rows_per_step": STEP},
    "rows_per_step, half the cap": {"max_tokens": CAP // 2, "rows_per_step": STEP},
    "rows_per_step, packed": {"max_tokens": CAP, "rows_per_step": STEP, "pack": True},
}


class Run(NamedTuple):
    loss: float
    tokens_a_second: float
    padding: float
    worst_batch: int
    peak_bytes: int
    steps: int


def prepare(paths: list[str], out: Path) -> dataprep.Prepared:
    """With a tokenizer trained on the data, whose few logits keep a step cheap."""
    pairs = [pair for path in paths for pair in list(corpus.read_pairs(Path(path)))[:ROWS_A_FILE]]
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


def held_out_loss(model: Any, data: dataprep.Prepared) -> float:
    [step] = data.loader("validation", max_tokens=CAP, accumulation=10**6).steps()
    with torch.no_grad():
        on_device = (({k: v.to(DEVICE) for k, v in batch.items()}, w) for batch, w in step)
        return sum(model.eval()(**batch).loss.item() * weight for batch, weight in on_device)


def train(folder: Path, way: Any, seed: int) -> Run:
    warnings.simplefilter("ignore")
    data, model = dataprep.load(folder), new_model(seed)
    args = transformers.TrainingArguments(
        str(folder.with_name("run")),
        per_device_train_batch_size=BATCH_SIZE,
        gradient_accumulation_steps=ACCUMULATION,
        train_sampling_strategy=way if isinstance(way, str) else "random",
        num_train_epochs=1,
        learning_rate=3e-3,
        warmup_steps=0.05,
        seed=seed,
        data_seed=seed,
        save_strategy="no",
        disable_tqdm=True,
    )
    rows = data.dataset().to_list()  # in memory, so that reading costs the others nothing
    if way == "sequential":  # the shuffle of rows_per_step, so that only the batching differs
        rows = [rows[index] for index in np.random.default_rng([seed, 0]).permutation(len(rows))]
    keywords = {"train_dataset": rows, "data_collator": data.collator()}
    if not isinstance(way, str):
        keywords = data.trainer_kwargs(model, args, **way)
    trainer, sizes = transformers.Trainer(model=model, args=args, **keywords), []
    trainer.remove_callback(transformers.PrinterCallback)
    counter = model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: sizes.append(inputs[0].numel() * model.training)
    )
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = trainer.train()
    peak = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    counter.remove()
    real = sum(len(row["input_ids"]) for row in rows)
    return Run(
        held_out_loss(model, data),
        real / result.metrics["train_runtime"],
        1 - real / sum(sizes),
        max(sizes),
        torch.cuda.max_memory_allocated() if DEVICE == "cuda" else peak,
        result.global_step,
    )


def main(paths: list[str], seeds: int, ways: list[str]) -> None:
    measure.print_machine()
    runs: dict[str, list[Run]] = {name: [] for name in ways}
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        folder = prepare(paths, Path(scratch, "out")).path
        for seed in range(seeds):
            for name in ways:
                runs[name].append(pool.submit(train, folder, WAYS[name], seed).result())
                print(f"seed {seed}, {name}: {runs[name][-1]}", file=sys.stderr)
    rival = "batch_rebalance" if "batch_rebalance" in ways else ways[0]
    rivals_rate = statistics.median(run.tokens_a_second for run in runs[rival])

    for name, found in runs.items():
        losses, rates, paddings, worst, peaks, steps = zip(*found, strict=True)
        print(
            f"{name:28} loss {statistics.mean(losses):.3f} ({min(losses):.3f} to "
            f"{max(losses):.3f}); {statistics.median(rates):,.0f} real tokens/s "
            f"({min(rates):,.0f} to {max(rates):,.0f}), "
            f"{statistics.median(rates) / rivals_rate:.2f}× {rival}; "
            f"padding {statistics.mean(paddings):.1%}; "
            f"worst batch {max(worst):,}; peak {statistics.median(peaks) / 1e6:.0f} MB; "
            f"{steps[0]} steps"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--way", action="append", choices=WAYS, dest="ways")
    chosen = parser.parse_args()
    main(chosen.paths, chosen.seeds, chosen.ways or list(WAYS))
