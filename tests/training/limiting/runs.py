"""Make tiny trainers, run each with and without `limit`, and compare the two runs."""

import random
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import datasets
import pytest
import torch
import transformers

import dataprep
from tests import tiny
from tests.helpers import random_pairs
from tests.training.harness import PLAIN_SGD, QUIET
from tests.training.oracle import weights

BUDGET = 96
VOCABULARY = 600
# Two whole steps and a short one.
ROWS = 22
RUN = {**QUIET, **PLAIN_SGD, "num_train_epochs": 1, "logging_steps": 1, "report_to": "none"}
RUN |= {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
RUN |= {"per_device_eval_batch_size": 6, "eval_strategy": "epoch"}
JOINED = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8}
# limit refuses these trainers in earlier releases.
OLDEST_TRL = {"DPO": "1.0", "KTO": "1.9"}
_TIMES = ("runtime", "per_second", "preparation_time")


@contextmanager
def quick_and_quiet():
    """Each `train` collects garbage, which takes longer than a tiny run. And trl would report each
    trainer that is made to the Hub."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", lambda *args: 0)
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        yield


@cache
def tokenizer(side="right"):
    made = tiny.byte_level()
    made.padding_side = side
    return made


def model(kind="llama", seed=0, **changes):
    if kind in ("llama", "qwen2", "mixtral"):
        changes = {"num_hidden_layers": 1, "initializer_range": 0.2, **changes}
    return tiny.model(kind, seed, vocab_size=VOCABULARY, **changes)


def classifier(classes, kind=transformers.AutoModelForSequenceClassification, **changes):
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 1, "initializer_range": 0.2, "pad_token_id": 0, **changes}
    config = tiny.config("llama", VOCABULARY, num_labels=classes, **sizes)
    config.classifier_dropout = 0.0
    return kind.from_config(config)


def ids_of_unequal_lengths(count=ROWS, seed=0, longest=45):
    """Row 5 is the longest."""
    generator = random.Random(seed)
    lengths = [4 + int((longest - 6) * generator.random() ** 2) for _ in range(count)]
    lengths[5] = longest
    return [[generator.randrange(3, VOCABULARY) for _ in range(length)] for length in lengths]


def causal_rows(count=ROWS, seed=0):
    """The first third of each row is a prompt, which isn't trained."""
    return [
        {
            "input_ids": ids,
            "attention_mask": [1] * len(ids),
            "labels": [-100] * (len(ids) // 3) + ids[len(ids) // 3 :],
        }
        for ids in ids_of_unequal_lengths(count, seed)
    ]


def seq2seq_rows(count=ROWS, seed=0):
    targets = reversed(ids_of_unequal_lengths(count, seed + 10, longest=20))
    return [
        {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": target}
        for ids, target in zip(ids_of_unequal_lengths(count, seed), targets, strict=True)
    ]


def plain_trainer(made=None, kind=transformers.Trainer, rows=causal_rows, keywords=None, **args):
    """`keywords` go to the trainer, and `args` to its arguments."""
    defaults = {
        "model": model() if made is None else made,
        "train_dataset": rows(),
        "eval_dataset": rows(9, seed=1),
        "data_collator": transformers.DataCollatorForSeq2Seq(tokenizer()),
    }
    arguments = transformers.Seq2SeqTrainingArguments("run", **RUN | args)
    return kind(args=arguments, **defaults | (keywords or {}))


def subclass(mixin, base=transformers.Trainer):
    return type(mixin.__name__, (mixin, base), {})


def _texts(count, seed):
    prompts = random_pairs(count, seed, longest=4)
    answers = random_pairs(count, seed + 10, longest=8)
    return [
        (prompt, f" {a}", f" {b}") for (prompt, _), (a, b) in zip(prompts, answers, strict=True)
    ]


def _trl_rows(name, count, seed):
    if name == "SFT":
        rows = [
            {key: row[key] for key in ("input_ids", "labels")} for row in causal_rows(count, seed)
        ]
    elif name == "KTO":
        rows = [
            {"prompt": prompt, "completion": answer, "label": number % 3 == 0}
            for number, (prompt, answer, _) in enumerate(_texts(count, seed))
        ]
    else:
        keys = "prompt", "chosen", "rejected"
        rows = [dict(zip(keys, texts, strict=True)) for texts in _texts(count, seed)]
    return datasets.Dataset.from_list(rows)


def trl_trainer(name, mixin=None, keywords=None, limited_to=None, **args):
    """`name` is "SFT", "DPO", "Reward" or "KTO". `limited_to` gives `limit` the class."""
    trl = pytest.importorskip("trl", minversion=OLDEST_TRL.get(name))
    kind = getattr(trl, f"{name}Trainer")
    if mixin:
        kind = subclass(mixin, kind)
    if limited_to:
        kind = dataprep.limit(kind, limited_to)
    defaults = {
        "model": classifier(1) if name == "Reward" else model(),
        "processing_class": tokenizer(),
        "train_dataset": _trl_rows(name, ROWS, 0),
        "eval_dataset": _trl_rows(name, 9, 1),
    }
    if name in ("DPO", "KTO") and "peft_config" not in (keywords or {}):
        defaults["ref_model"] = model()
    args = {**RUN, "gradient_checkpointing": False, **args}
    if name != "SFT":
        args = {"max_length": BUDGET // 2, **args}
    torch.manual_seed(0)  # for an adapter's weights
    return kind(args=getattr(trl, f"{name}Config")("run", **args), **defaults | (keywords or {}))


class Passes:
    """The shape of each pass through any model's embeddings, and the step in which it came."""

    def __init__(self, trainer=None):
        self._trainer, self.shapes, self.with_gradient = trainer, [], []

    def __enter__(self):
        self._hook = torch.nn.modules.module.register_module_forward_pre_hook(self._see)
        return self

    def __exit__(self, *_):
        self._hook.remove()

    def _see(self, module, args):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == VOCABULARY:
            self.shapes.append(tuple(args[0].shape))
            if torch.is_grad_enabled() and self._trainer:
                self.with_gradient.append((self._trainer.state.global_step + 1, *args[0].shape))

    @property
    def worst(self):
        return max(rows * length for rows, length in self.shapes)


@dataclass
class Run:
    update: torch.Tensor
    logs: list
    worst: int
    # The step, the rows and the length of each pass that was trained on.
    passes: list


def run(trainer, budget=None, weights=weights, **train):
    if budget:
        assert dataprep.limit(trainer, budget) is trainer
    trainer.remove_callback(transformers.PrinterCallback)
    start = weights(trainer.model)
    with Passes(trainer) as passes:
        trainer.train(**train)
    return Run(weights(trainer.model) - start, logs_of(trainer), passes.worst, passes.with_gradient)


def logs_of(trainer):
    return [
        {key: value for key, value in entry.items() if not key.endswith(_TIMES)}
        for entry in trainer.state.log_history
    ]


def assert_same_run(limited, stock, budget=BUDGET):
    assert limited.worst <= budget
    assert stock.update.norm() > 1e-3
    assert (limited.update - stock.update).norm() <= 1e-4 * stock.update.norm()
    assert len(limited.logs) == len(stock.logs)
    for got, expected in zip(limited.logs, stock.logs, strict=True):
        assert got == pytest.approx(expected, rel=1e-4, abs=1e-5), (got, expected)


def compare(make, budget=BUDGET):
    """Returns the run under `limit`, and the stock run."""
    stock, limited = run(make()), run(make(), budget)
    assert_same_run(limited, stock, budget)
    return limited, stock
