"""The training line with no keyword gives the run of a stock Trainer."""

import copy
import dataclasses
import io
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import trl

import dataprep
from dataprep import DataprepWarning
from tests import tiny
from tests.helpers import random_pairs, stored
from tests.training.harness import FILL, PLAIN_SGD, Recorder, arguments
from tests.training.oracle import assert_same_training, cost, examples_of, mean_loss, weights

STEPS = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4}


def line(data, args, kind="qwen2", **batching):
    """The README's."""
    model = tiny.model(kind)
    return transformers.Trainer(
        model=model, args=args, **data.trainer_kwargs(model, args, **batching)
    )


class InOurOrder(torch.utils.data.Dataset):
    def __init__(self, data, seed):
        self.rows, self.seed = data.dataset().to_list(), seed
        self.set_epoch(0)

    def set_epoch(self, epoch):
        self.order = np.random.default_rng([self.seed, epoch]).permutation(len(self.rows))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[self.order[index]]


def logged(trainer, key):
    return [entry[key] for entry in trainer.state.log_history if key in entry]


def first_rows(keywords):
    dataset = keywords["train_dataset"]
    return [dataset.batch(index) for index in range(len(dataset))]


@pytest.mark.parametrize(
    "length", [{"num_train_epochs": 2}, {"num_train_epochs": 1.3}, {"max_steps": 5}]
)
def test_the_steps_schedule_and_loss_are_the_stock_runs(length, prepared, capsys):
    data = prepared("qwen2")
    assert len(stored(data)) % 16, "the last step must be short"
    options = {**STEPS, **PLAIN_SGD, **length, "logging_steps": 1, "warmup_steps": 2}
    stock = transformers.Trainer(
        tiny.model("qwen2"),
        arguments(**options, train_sampling_strategy="sequential"),
        transformers.DataCollatorForSeq2Seq(data.tokenizer()),
        InOurOrder(data, seed=42),
    )
    stock.train()
    with warnings.catch_warnings(action="error", category=DataprepWarning):
        ours = line(data, arguments(**options))
    ours.train()
    assert logged(ours, "learning_rate") == logged(stock, "learning_rate")
    assert logged(ours, "loss") == pytest.approx(logged(stock, "loss"), rel=1e-4)
    assert_same_training(weights(ours.model), weights(stock.model), weights(tiny.model("qwen2")))
    said = [text for text in capsys.readouterr().err.splitlines() if "The run has" in text]
    assert said == [
        f"dataprep: The run has {stock.state.global_step} optimizer steps of 16 random rows, and "
        "its worst batch is 1 × 90 = 90 tokens."
    ]


def test_long_sources_and_long_targets_train_under_the_least_budget(build):
    words = "the order " * 12
    pairs = [(words, "a"), ("a", words), *random_pairs(14, longest=2)]
    data = build(pairs, "t5", max_len=200)
    budget = max(-(-len(ids) // 8) * 8 + -(-len(labels) // 8) * 8 for ids, labels in stored(data))
    options = {**PLAIN_SGD, "per_device_train_batch_size": 8, "num_train_epochs": 1}
    roomy = line(data, arguments(**options), "t5", max_tokens=9999)
    tight = line(data, arguments(**options), "t5", max_tokens=budget)
    recorder = Recorder(tight.model)
    assert roomy.train().global_step == tight.train().global_step == 2
    worst = data.report(max_tokens=budget).to_dict()["plan"]["worst_batch"]["tokens"]
    assert max(cost(batch, True) for batch in recorder.batches) == worst
    assert_same_training(weights(tight.model), weights(roomy.model), weights(tiny.model("t5")))
    tried = dataprep.preflight(tight.model, data, tight.args, max_tokens=budget).batches
    assert {shape.length for shape in tried} == {8, budget - 8}


def test_the_folders_rows_per_step_comes_first_and_fill_turns_it_off(build, capsys):
    data = build(random_pairs(40, longest=25), max_len=90, rows_per_step=10)
    for batching, steps in (({}, 4), (FILL, -(-data.plan(**FILL).batches // 4))):
        trainer = line(data, arguments(**STEPS, num_train_epochs=1), **batching)
        assert trainer.train().global_step == steps
        said = capsys.readouterr().err
        assert f"has {steps} optimizer steps" in said
        assert "in the place of your batch size's 16" in said


def test_the_report_gives_trainers_steps_apart_from_the_loaders_batches(prepared):
    data = prepared("qwen2")
    steps = line(data, arguments(num_train_epochs=1)).train().global_step
    text = " ".join(data.report().to_text().split())
    assert f"Trainer keeps your steps: {steps} at 8 rows a step." in text
    assert f"The loader fills {len(data.loader())} batches." in text
    assert f"{steps} steps, 8 random rows a step" in data.report(rows_per_step=8).to_text()


@pytest.mark.parametrize("batching", [{}, FILL])
def test_the_seed_of_the_arguments_orders_the_rows_unless_dataprep_has_one(batching, build):
    model, pairs = tiny.model("qwen2"), random_pairs(40, longest=25)
    plain, seeded = build(pairs, max_len=90), build(pairs, max_len=90, seed=5)

    def order(data, given=None, **values):
        return first_rows(data.trainer_kwargs(model, arguments(**values), seed=given, **batching))

    five = order(plain, seed=5)
    assert order(plain, seed=6) != five
    assert order(build(pairs, max_len=90, seed=0), seed=5) == order(plain, seed=0) != five
    assert order(plain, seed=6, data_seed=5) == five
    assert order(plain, 5, seed=6, data_seed=7) == five
    assert order(seeded, seed=6) == five


def test_a_second_call_reads_what_the_user_set_and_not_what_the_first_did(prepared):
    data, model, args = prepared("qwen2"), tiny.model("qwen2"), arguments(**STEPS)

    def run(args, **batching):
        return first_rows(data.trainer_kwargs(model, args, **batching)), args.to_dict()

    first = run(args)
    assert args.gradient_accumulation_steps > 4
    assert run(args) == run(copy.deepcopy(args)) == first
    assert run(dataclasses.replace(args))[0] == first[0]
    assert type(first[1]["gradient_accumulation_steps"]) is int  # as the loggers get it
    for batching in ({"max_tokens": 999}, FILL):
        assert run(args, **batching) == run(arguments(**STEPS), **batching)
    args.gradient_accumulation_steps = 2
    assert run(args) == run(arguments(per_device_train_batch_size=4, gradient_accumulation_steps=2))
    args.per_device_train_batch_size = 1  # the value that it has already
    assert run(args) == run(arguments(per_device_train_batch_size=1, gradient_accumulation_steps=2))


def test_epochs_may_change_after_the_call(build):
    data = build([("the order " * 40, "a")] * 6 + [("a", "b")] * 58, max_len=200)
    early = line(data, arguments(**PLAIN_SGD, num_train_epochs=1, seed=11))
    before, early.args.num_train_epochs = int(early.args.gradient_accumulation_steps), 2
    late = line(data, arguments(**PLAIN_SGD, num_train_epochs=2, seed=11))
    assert late.args.gradient_accumulation_steps > before
    assert early.train().global_step == late.train().global_step == 16
    assert torch.equal(weights(early.model), weights(late.model))


def test_the_datasets_of_a_second_call_are_scored_and_leave_the_run_alone(prepared, build):
    data, other = prepared("qwen2"), build(random_pairs(30, seed=5), max_len=400, val_size=0.5)
    trainer = line(data, arguments(**STEPS, num_train_epochs=1))
    second = other.trainer_kwargs(trainer.model, trainer.args, max_tokens=9999)["eval_dataset"]
    expected = [
        mean_loss(trainer.model, d, range(len(stored(d, "validation"))), "validation").item()
        for d in (data, other)
    ]
    assert trainer.evaluate(second)["eval_loss"] == pytest.approx(expected[1], rel=1e-6)
    both = trainer.evaluate({"a": trainer.eval_dataset, "b": second})
    assert [both["eval_a_loss"], both["eval_b_token_loss"]] == pytest.approx(expected, rel=1e-6)
    recorder = Recorder(trainer.model)
    assert trainer.train().global_step == -(-len(stored(data)) // 16)
    seen = sorted(ids for batch in recorder.batches for ids in examples_of(batch))
    assert seen == sorted(tuple(ids) for ids, _ in stored(data))


def test_only_a_choice_that_is_overruled_gets_a_warning(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    with warnings.catch_warnings(action="error", category=DataprepWarning):
        data.trainer_kwargs(model, arguments(trl.SFTConfig, **STEPS))
    with pytest.warns(DataprepWarning) as said:
        data.trainer_kwargs(model, arguments(trl.SFTConfig, packing=True, max_length=64))
    assert [str(warning.message) for warning in said] == [
        "packing=True has no effect: pass pack=True to trainer_kwargs. "
        "max_length=64 has no effect: build's --max-len cuts the rows."
    ]


def test_nothing_that_is_saved_names_dataprep_as_code(prepared):
    """A pickle holds the name of each module that it needs."""
    args = arguments(max_steps=1, save_strategy="steps", eval_strategy="steps", eval_steps=1)
    trainer, pickles = line(prepared("qwen2"), args), []

    def save(*_, **__):
        for value in (trainer.model, trainer.args):
            torch.save(value, file := io.BytesIO())
            pickles.append(file.getvalue())

    save()
    saver = transformers.TrainerCallback()
    saver.on_substep_end = saver.on_step_end = saver.on_prediction_step = save
    trainer.add_callback(saver)
    trainer.train()
    save()
    folder = Path("run/checkpoint-1")
    pickles += [path.read_bytes() for path in folder.iterdir() if path.suffix[1:] in "bin pth"]
    assert len(pickles) > 12
    assert not any(b"dataprep." in content for content in pickles)
    state = json.loads((folder / "trainer_state.json").read_text())
    assert state["stateful_callbacks"]["DataprepCallback"]["attributes"]["args_seed"] == 42
