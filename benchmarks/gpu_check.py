"""Compare `fit` and `preflight` with a real GPU: python -m benchmarks.gpu_check

Each recipe trains for two steps under its trainer. Batches without padding then run under a stock
Trainer and under `limit`, which shows the attention kernel that each gets. Last, an epoch runs at
`max_tokens="auto"`, with only --free GiB of the card left to it. With --cpu all that is rehearsed
on tiny models, and nothing is measured. It needs no network, and skips SFTTrainer without trl.
"""

import argparse
import gc
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

import dataprep
from benchmarks import corpus
from dataprep.memory.attention import stock_attention
from dataprep.memory.cards import GIB
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing.fake_model import build_model

CAUSAL = {
    "model_type": "qwen2",
    "vocab_size": 151936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}
T5 = {"model_type": "t5", "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
TINY = {"qwen2": {"num_hidden_layers": 1, "vocab_size": 512}, "t5": {"num_layers": 1}}
LORA = {"method": "lora", "lora_targets": "all-linear", "precision": "bf16"}


class Case(NamedTuple):
    config: dict[str, Any]
    # Fields of `TraceSpec`, which say how the model is loaded.
    loading: dict[str, Any]
    arguments: dict[str, Any]
    is_sft: bool = False


CASES = [
    Case(CAUSAL, {}, {}),
    Case(CAUSAL, {"attention": "eager"}, {"gradient_checkpointing": True}),
    Case(CAUSAL, {}, {"bf16": True, "label_smoothing_factor": 0.1}),
    Case(CAUSAL, LORA, {"bf16": True}),
    Case(CAUSAL, LORA, {"bf16": True, "gradient_checkpointing": True}, is_sft=True),
    Case(T5, {}, {"optim": "adafactor"}),
    Case(T5, LORA, {"bf16": True, "gradient_accumulation_steps": 2}),
]
# In fp32 a stock Trainer should get the math kernel, and in bf16 flash attention.
UNPADDED = [Case(CAUSAL, LORA | {"precision": "fp32"}, {}), Case(CAUSAL, LORA, {})]


class Check:
    def __init__(self, scratch: Path, on_gpu: bool) -> None:
        self.scratch, self.on_gpu = scratch, on_gpu
        pairs = corpus.made_pairs(2000 if on_gpu else 8)
        records = [{"question": question, "answer": answer} for question, answer in pairs]
        options: dict[str, Any] = {"tokenizer": "bytes", "max_len": 512 if on_gpu else 32}
        self.data = {
            "qwen2": dataprep.build(records, out=scratch / "causal", **options),
            "t5": dataprep.build(records, out=scratch / "seq2seq", task="seq2seq", **options),
        }

    def model_and_arguments(self, case: Case, **more: Any) -> tuple[Any, Any]:
        gc.collect()
        torch.cuda.empty_cache()
        config = case.config if self.on_gpu else case.config | TINY[case.config["model_type"]]
        plain = {"bf16": False, "gradient_checkpointing": False, "use_cpu": not self.on_gpu}
        quiet = {"save_strategy": "no", "disable_tqdm": True}
        kind = transformers.TrainingArguments
        if case.is_sft:
            from trl import SFTConfig as kind
        args = kind(str(self.scratch / "run"), **plain | quiet | case.arguments | more)
        return build_model(TraceSpec(config=config, **case.loading)).to(args.device), args

    def trainer(self, case: Case, budget: Any, **more: Any) -> Any:
        model, args = self.model_and_arguments(case, **more)
        data, kind = self.data[case.config["model_type"]], transformers.Trainer
        if case.is_sft:
            from trl import SFTTrainer as kind
        keywords = data.trainer_kwargs(model, args, max_tokens=budget)
        return kind(model=model, args=args, processing_class=data.tokenizer(), **keywords)

    def train(self, trainer: Any) -> tuple[int, int]:
        """The peaks of allocated and reserved bytes."""
        trainer.remove_callback(transformers.PrinterCallback)
        if self.on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        trainer.train()
        if not self.on_gpu:
            return 0, 0
        return torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()

    def compare(self, title: str, trainer: Any) -> None:
        answer = dataprep.fit(trainer=trainer, gpu=None if self.on_gpu else "H100")
        tried = dataprep.preflight(trainer=trainer).peak_bytes or 0
        started = time.perf_counter()
        allocated, reserved = self.train(trainer)
        print(f"{title}: two steps in {time.perf_counter() - started:.1f} s")
        for name, expected, real in (
            ("fit, allocated", answer.allocated_bytes, allocated),
            ("fit, reserved", answer.reserved_bytes, reserved),
            ("preflight", tried, allocated),
        ):
            error = f", {expected / real - 1:+.1%}" if real else ""
            print(f"  {name}: {expected / GIB:.2f} GiB{error}", flush=True)

    def compare_unpadded(self, case: Case, is_limited: bool) -> None:
        model, args = self.model_and_arguments(case, max_steps=2, per_device_train_batch_size=1)
        ids = torch.randint(3, 500, (2, 2048 if self.on_gpu else 32))
        rows = [{"input_ids": row, "attention_mask": row > 0, "labels": row} for row in ids]
        trainer = transformers.Trainer(model=model, args=args, train_dataset=rows)
        title = f"No padding, {case.loading['precision']}"
        if is_limited:
            self.compare(f"{title}, under limit", dataprep.limit(trainer, ids.shape[1]))
        else:
            with stock_attention():
                self.compare(f"{title}, stock", trainer)

    def train_at_auto(self, case: Case, free: float) -> None:
        gc.collect()
        torch.cuda.empty_cache()
        taken = max(torch.cuda.mem_get_info()[0] - int(free * GIB), 0) if self.on_gpu else 0
        ballast = torch.empty(taken, dtype=torch.uint8, device="cuda" if self.on_gpu else "cpu")
        allocated, _ = self.train(self.trainer(case, "auto", num_train_epochs=1))
        print(f'An epoch at "auto" ended, at a peak of {(allocated - len(ballast)) / GIB:.2f} GiB')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--free", type=float, default=8)
    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()
    if not args.cpu and not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device. Add --cpu to rehearse without one.")
    print("A rehearsal" if args.cpu else torch.cuda.get_device_name(), torch.__version__)
    warnings.simplefilter("ignore")
    cases = CASES
    if not find_spec("trl"):
        print("trl is missing, so SFTTrainer is skipped.")
        cases = [case for case in CASES if not case.is_sft]
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(Path(scratch), on_gpu=not args.cpu)
        for case in cases:
            trainer = check.trainer(case, 1024, max_steps=2)
            names = case.config["model_type"], case.loading, case.arguments, type(trainer).__name__
            check.compare(" ".join(map(str, names)), trainer)
            del trainer
        for case in UNPADDED:
            for is_limited in (False, True):
                check.compare_unpadded(case, is_limited)
        for case in cases[3:-1]:
            check.train_at_auto(case, args.free)


if __name__ == "__main__":
    main()
