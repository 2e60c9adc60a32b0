import json
import shutil
import warnings
from dataclasses import replace
from itertools import islice, product

import pytest
import torch
import transformers
from accelerate import Accelerator

import dataprep
from dataprep import DataprepError
from dataprep.store.manifest import Manifest
from dataprep.training.checks.compatibility import check_tokenizer
from tests import tiny
from tests.helpers import random_pairs, stored
from tests.training.oracle import (
    BUDGET,
    assert_same_gradient,
    assert_same_training,
    cost,
    examples_of,
    gradient,
    one_big_batch_gradient,
    weights,
    weights_after_random_batches,
)

ARCHITECTURES = ["qwen2", "gpt_neox", "xglm", "t5", "mbart"]


def as_lists(batches):
    return [{name: tensor.tolist() for name, tensor in batch.items()} for batch in batches]


@pytest.mark.parametrize(("kind", "pack"), [("qwen2", False), ("qwen2", True), ("t5", False)])
@pytest.mark.parametrize("seed", range(4))
def test_the_largest_batch_is_the_reported_one(kind, pack, seed, prepared):
    data, options = prepared(kind), {"max_tokens": 300 + 37 * seed, "seed": seed, "pack": pack}
    reported = data.report(**options).to_dict()["plan"]["worst_batch"]
    loader = data.loader(model=tiny.model(kind), **options)
    held_out = list(data.loader("validation", **options))
    for _ in range(3):
        batches = list(loader)
        sizes = [(cost(b, kind == "t5"), b["input_ids"].shape[1]) for b in batches + held_out]
        assert max(sizes) == (reported["tokens"], reported["length"])
        assert all(batch["input_ids"].dtype == torch.int64 for batch in batches)
        if not pack:
            seen = sorted(ids for batch in batches for ids in examples_of(batch))
            assert seen == sorted(tuple(ids) for ids, _ in stored(data))


@pytest.mark.parametrize("kind", ["qwen2", "t5"])
def test_the_loss_falls(kind, prepared):
    model = tiny.model(kind)
    loader = prepared(kind).loader(max_tokens=512, model=model)
    optimizer, means = torch.optim.AdamW(model.parameters(), 1e-2), []
    for _ in range(5):
        losses = []
        for batch in loader:
            (loss := model(**batch).loss).backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        means.append(sum(losses) / len(losses))
    assert means[-1] < 0.6 * means[0]


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_weighted_steps_give_the_gradient_of_one_big_batch(kind, prepared):
    data, model = prepared(kind), tiny.model(kind)
    steps = list(data.loader(max_tokens=BUDGET, accumulation=5, model=model).steps())
    for step in (steps[0], steps[-1]):
        model.zero_grad()
        for batch, weight in step:
            (model(**batch).loss * weight).backward()
        got, examples = gradient(model), [ids for batch, _ in step for ids in examples_of(batch)]
        assert_same_gradient(got, one_big_batch_gradient(model, data, examples))


@pytest.mark.parametrize("options", [{}, {"pack": True}, {"rank": 1, "world_size": 2}])
def test_resuming_at_every_step_gives_the_same_batches(options, prepared):
    model = tiny.model("qwen2")

    def new():
        return prepared("qwen2").loader(max_tokens=BUDGET, model=model, **options)

    loader, batches, states = new(), [], []
    for _ in range(2):
        for batch in loader:
            batches.append(batch)
            states.append(loader.state_dict())
    for done, state in enumerate(states, 1):
        resumed, rest = new(), []
        resumed.load_state_dict(state)
        for epoch in range(resumed.epoch, 2):
            resumed.set_epoch(epoch)
            rest += resumed
        assert as_lists(rest) == as_lists(batches[done:])
    assert as_lists(batches[: len(loader)]) != as_lists(batches[len(loader) :])


@pytest.mark.parametrize(("kind", "pack"), [("qwen2", False), ("qwen2", True), ("mbart", False)])
def test_with_rows_per_step_the_steps_are_plain_random_batches(kind, pack, prepared):
    data, start = prepared(kind), weights(tiny.model(kind))
    expected = weights_after_random_batches(tiny.model(kind), data, 8, 2, 0.1)
    for budget in (200, 800):
        model, batching = tiny.model(kind), {"max_tokens": budget, "rows_per_step": 8, "pack": pack}
        loader = data.loader(model=model, **batching)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        scheduler = transformers.get_scheduler("linear", optimizer, 0, 2 * loader.steps_per_epoch)
        costs = []
        for step in (*loader.steps(), *loader.steps()):
            for batch, weight in step:
                (model(**batch).loss * weight).backward()
                costs.append(cost(batch, kind == "mbart"))
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        assert_same_training(weights(model), expected, start)
        assert costs[0] == max(costs) == data.plan(**batching).worst_batch.tokens
        assert dataprep.preflight(model, data, **batching).batches[0].tokens == costs[0]


def test_a_step_after_each_batch_is_refused_where_a_step_is_several(build):
    data = build(random_pairs(20, longest=25), max_len=90, rows_per_step=4)
    with pytest.raises(DataprepError, match=r'loader\.steps\(\).*rows_per_step="fill"'):
        iter(data.loader())
    assert sum(len(batch["input_ids"]) for batch in data.loader(rows_per_step="fill")) == 20
    assert [len(batch["input_ids"]) for batch in data.loader(max_tokens=999)] == [4] * 5


def test_a_loop_that_counts_its_batches_gets_each_epoch(prepared):
    data = prepared("qwen2")
    counting, plain = data.loader(), data.loader()
    epochs = [as_lists(islice(counting, len(counting))) for _ in range(3)]
    assert epochs == [as_lists(plain) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    loader = data.loader(rows_per_step=8)
    for epoch in range(3):
        steps = islice(loader.steps(), loader.steps_per_epoch)
        sizes = [len(batch["input_ids"]) for step in steps for batch, _ in step]
        assert sizes == [len(rows) for rows in data.plan(rows_per_step=8).rows(epoch=epoch)]
    assert loader.epoch == 3
    held = iter(plain)
    fourth = [next(held) for _ in range(len(plain))]
    assert as_lists(fourth) == as_lists(counting)
    assert as_lists(plain) == as_lists(counting)


def test_a_loader_from_before_the_processes_started_is_refused(prepared, monkeypatch):
    loader, alone = prepared("qwen2").loader(), prepared("qwen2").loader(world_size=1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(DataprepError, match=r"now rank 1 of 2.*train_dataloader"):
        next(iter(loader))
    assert len(list(alone)) == len(loader)


def test_with_rows_per_step_any_budget_resumes_at_any_step(prepared):
    def rows(step):
        return sorted(ids for batch, _ in step for ids in examples_of(batch))

    data, steps, states = prepared("qwen2"), [], []
    loader = data.loader(max_tokens=400, rows_per_step=8)
    for step in loader.steps():
        steps.append(rows(step))
        states.append(json.loads(json.dumps(loader.state_dict())))
    for budget, (done, state) in product((400, 100), enumerate(states, 1)):
        resumed = data.loader(max_tokens=budget, rows_per_step=8)
        resumed.load_state_dict(state)
        assert [rows(step) for step in resumed.steps()] == steps[done:]
    with pytest.raises(DataprepError, match="another dataset or plan"):
        data.loader(rows_per_step=9).load_state_dict(state)


def test_it_has_the_batch_size_that_accelerate_reads_for_deepspeed(prepared):
    assert Accelerator(cpu=True).prepare(prepared("qwen2").loader()).batch_size == 1


def test_a_state_from_another_dataset_or_plan_is_refused(prepared, build):
    data = prepared("qwen2")
    state = data.loader().state_dict()
    other = build(random_pairs(60, seed=1, longest=25), max_len=90, val_size=0.2)
    for loader in (
        other.loader(),
        data.loader(seed=1),
        data.loader(max_tokens=999),
        data.loader("validation"),
    ):
        with pytest.raises(DataprepError, match="another dataset or plan"):
            loader.load_state_dict(state)
    dataprep.load(shutil.copytree(data.path, "moved")).loader().load_state_dict(state)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_follow_the_epochs(context, prepared):
    plain = prepared("qwen2").loader()
    loader = prepared("qwen2").loader(
        num_workers=2, persistent_workers=True, multiprocessing_context=context
    )
    for _ in range(2):
        assert as_lists(loader) == as_lists(plain)
    assert len(list(islice(loader, 3))) == loader.state_dict()["batches"] == 3


def test_ranks_come_from_the_launcher(prepared, monkeypatch):
    data = prepared("qwen2")
    expected = as_lists(data.loader(rank=1, world_size=3))
    with pytest.raises(DataprepError, match="Pass rank"):
        data.loader(world_size=3)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert as_lists(data.loader()) == expected


def test_accelerate_refuses_a_loader_of_other_ranks(prepared):
    with pytest.raises(DataprepError, match="without rank and world_size"):
        Accelerator(cpu=True).prepare(prepared("qwen2").loader(rank=0, world_size=2))


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("kind", ["qwen2", "llama", "gpt_neox"])
def test_packed_loss_equals_unpacked_loss(kind, attention, prepared):
    data, model = prepared(kind), tiny.model(kind, initializer_range=0.3)
    model.set_attn_implementation(attention)
    losses = []
    for pack in (False, True):
        [step] = data.loader(max_tokens=BUDGET, pack=pack, accumulation=999, model=model).steps()
        losses.append(sum(model(**batch).loss.item() * weight for batch, weight in step))
    assert max(int((batch["position_ids"] == 1).sum(dim=1).max()) for batch, _ in step) > 1
    assert losses[1] == pytest.approx(losses[0], abs=1e-5)


def test_under_flash_attention_packed_rows_are_one_row(prepared):
    model = tiny.model("qwen2")
    stacked = next(iter(prepared("qwen2").loader(max_tokens=BUDGET, pack=True, model=model)))
    model.config._attn_implementation_internal = "flash_attention_2"
    flat = next(iter(prepared("qwen2").loader(max_tokens=BUDGET, pack=True, model=model)))
    assert len(stacked["input_ids"]) > 1
    assert flat["position_ids"].tolist() == [stacked["position_ids"].flatten().tolist()]


def test_a_cut_mbart_target_still_starts_the_decoder_rightly(build, tokenizers):
    [batch] = build([("a", "the order " * 50)], "mbart", max_len=16).loader()
    assert tokenizers["mbart"].eos_token_id not in batch["labels"]
    assert tokenizers["mbart"].convert_ids_to_tokens(batch["decoder_input_ids"][0, :2]) == [
        "</s>",
        "en_XX",
    ]


def test_a_model_that_does_not_match_is_refused(prepared, tokenizers):
    data = prepared("qwen2")
    tiny.model("qwen2").save_pretrained("other")
    tokenizers["inst"].save_pretrained("other")
    tiny.config("qwen2").save_pretrained("config-only")
    other = tiny.model("llama")
    other.name_or_path = "other"
    for given, said in (
        ({"tokenizer": tokenizers["inst"]}, "vocabulary differs"),
        ({"model": other}, "vocabulary differs"),
        (
            {"model": tiny.model("qwen2", vocab_size=100)},
            "beyond the model's embedding table of 100",
        ),
        ({"model": tiny.model("gpt2")}, "beyond the model's 64 positions"),
        ({"model": tiny.model("t5")}, "model is seq2seq, but the rows are causal"),
    ):
        with pytest.raises(DataprepError, match=said):
            data.loader(**given)
    other.name_or_path = "config-only"
    with warnings.catch_warnings(action="error"):
        data.loader(model=other)
        data.loader(tokenizer=data.tokenizer())


def test_rows_that_a_pretrained_model_probably_cannot_read_are_refused(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2", vocab_size=30_000)
    with pytest.warns(dataprep.DataprepWarning, match="embeds 30,000 tokens"):
        data.loader(model=model)
    model.name_or_path = "some/model"
    with pytest.raises(DataprepError, match="Build again with --model some/model"):
        data.loader(model=model)
    data.loader(model=model, tokenizer=data.tokenizer())
    by_default = replace(Manifest.read(data.path).tokenizer, is_default=True)
    model.resize_token_embeddings(1000)
    with pytest.raises(DataprepError, match=r"default tokenizer.*tokenizer="):
        check_tokenizer(by_default, model, None)
