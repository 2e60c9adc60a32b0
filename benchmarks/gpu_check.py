"""Compare `fit` and `preflight` with a real GPU: python -m benchmarks.gpu_check

Each recipe trains for two steps under its trainer. Then an epoch runs at `max_tokens="auto"`, with
only --free GiB of the card left to it. With --cpu all that is rehearsed on tiny models, and nothing
is measured.
"""

import argparse
import gc
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
import trl

import dataprep
from benchmarks import corpus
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
# A config, how the model is loaded, the trainer's arguments, and whether that is SFTTrainer.
Case = tuple[dict[str, Any], dict[str, Any], dict[str, Any], bool]
CASES: list[Case] = [
    (CAUSAL, {}, {}, False),
    (CAUSAL, {"attention": "eager"}, {"gradient_checkpointing": True}, False),
    (CAUSAL, {}, {"bf16": True, "label_smoothing_factor": 0.1}, False),
    (CAUSAL, LORA, {"bf16": True}, False),
    (CAUSAL, LORA, {"bf16": True, "gradient_checkpointing": True}, True),
    (T5, {}, {"optim": "adafactor"}, False),
    (T5, LORA, {"bf16": True, "gradient_accumulation_steps": 2}, False),
]


class Check:
    def __init__(self, scratch: Path, on_gpu: bool) -> None:
        self.scratch, self.on_gpu = scratch, on_gpu
        pairs = corpus.made_pairs(2000 if on_gpu else 8)
        records = [{"question": question, "answer": answer} for question, answer in pairs]
        self.data = {
            kind: dataprep.build(
                records, tokenizer=tokenizer, max_len=512 if on_gpu else 32, out=scratch / kind
            )
            for kind, tokenizer in (("qwen2", "bytes"), ("t5", "google-t5/t5-small"))
        }

    def set_up(self, case: Case, **more: Any) -> tuple[Any, Any, dataprep.Prepared]:
        config, loading, arguments, is_sft = case
        gc.collect()
        torch.cuda.empty_cache()
        config = config if self.on_gpu else config | TINY[config["model_type"]]
        plain = {"bf16": False, "gradient_checkpointing": False, "use_cpu": not self.on_gpu}
        quiet = {"save_strategy": "no", "disable_tqdm": True}
        kind = trl.SFTConfig if is_sft else transformers.TrainingArguments
        args = kind(str(self.scratch / "run"), **plain | quiet | arguments | more)
        model = build_model(TraceSpec(config=config, **loading)).to(args.device)
        return model, args, self.data[config["model_type"]]

    def train(self, model: Any, args: Any, data: dataprep.Prepared, budget: Any) -> tuple[int, int]:
        """The peaks of allocated and reserved bytes."""
        kind = trl.SFTTrainer if isinstance(args, trl.SFTConfig) else transformers.Trainer
        keywords = data.trainer_kwargs(model, args, max_tokens=budget)
        trainer = kind(model=model, args=args, processing_class=data.tokenizer(), **keywords)
        trainer.remove_callback(transformers.PrinterCallback)
        if self.on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        trainer.train()
        if not self.on_gpu:
            return 0, 0
        return torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()

    def compare(self, case: Case) -> None:
        model, args, data = self.set_up(case, max_steps=2)
        answer = dataprep.fit(data, model=model, args=args, gpu="80GiB", max_tokens=1024)
        tried = dataprep.preflight(model, data, args, max_tokens=1024).peak_bytes or 0
        allocated, reserved = self.train(model, args, data, 1024)
        print(case[0]["model_type"], *case[1:3], type(args).__name__)
        for name, expected, real in (
            ("fit, allocated", answer.allocated_bytes, allocated),
            ("fit, reserved", answer.reserved_bytes, reserved),
            ("preflight", tried, allocated),
        ):
            error = f", {expected / real - 1:+.1%}" if real else ""
            print(f"  {name}: {expected / GIB:.2f} GiB{error}", flush=True)

    def train_at_auto(self, case: Case, free: float) -> None:
        model, args, data = self.set_up(case, num_train_epochs=1)
        taken = max(torch.cuda.mem_get_info()[0] - int(free * GIB), 0) if self.on_gpu else 0
        ballast = torch.empty(taken, dtype=torch.uint8, device=args.device)
        warnings.filterwarnings("always", '.*"auto"')
        allocated, _ = self.train(model, args, data, "auto")
        print(f'An epoch at "auto" ended, at a peak of {(allocated - len(ballast)) / GIB:.2f} GiB')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--free", type=float, default=6)
    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()
    if not args.cpu and not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device. Add --cpu to rehearse without one.")
    print("A rehearsal" if args.cpu else torch.cuda.get_device_name(), torch.__version__)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(Path(scratch), on_gpu=not args.cpu)
        for case in CASES:
            check.compare(case)
        for case in CASES[3:6]:
            check.train_at_auto(case, args.free)


if __name__ == "__main__":
    main()
