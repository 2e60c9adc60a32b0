import socket
from concurrent.futures import ThreadPoolExecutor

import peft
import pytest
import torch
import transformers
import trl

from dataprep import DataprepError, DataprepWarning
from tests import tiny
from tests.helpers import python, stored
from tests.training.harness import make_trainer
from tests.training.oracle import (
    BUDGET,
    assert_same_gradient,
    cost,
    examples_of,
    one_big_batch_gradient,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")


def all_ids(data, split="train"):
    return sorted(tuple(ids) for ids, _ in stored(data, split))


def flat(batches):
    return [ids for batch in batches for ids in batch]


@pytest.mark.parametrize("with_peft", [False, True])
@pytest.mark.parametrize(
    ("name", "kind"), [("Trainer", "qwen2"), ("Seq2SeqTrainer", "t5"), ("SFTTrainer", "qwen2")]
)
def test_the_cap_and_the_order_hold(name, kind, with_peft, prepared):
    data, model, is_seq2seq = prepared(kind), tiny.model(kind), kind == "t5"
    if with_peft:
        model = peft.get_peft_model(
            model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM" if is_seq2seq else "CAUSAL_LM")
        )
    trainer, recorder = make_trainer(data, model, name, eval_strategy="epoch")
    trainer.train()
    plan = data.plan(max_tokens=BUDGET)
    costs = [cost(batch, is_seq2seq) for batch in recorder.batches + recorder.evaluated]
    assert max(costs) == plan.worst_batch.tokens <= BUDGET
    assert costs[0] == max(costs[: len(recorder.batches)])
    assert len(recorder.batches) == 3 * plan.batches
    seen = [examples_of(batch) for batch in recorder.batches]
    epochs = [tuple(flat(seen[at : at + plan.batches])) for at in range(0, len(seen), plan.batches)]
    assert all(sorted(epoch) == all_ids(data) for epoch in epochs)
    assert len(set(epochs)) == 3
    assert sorted(flat(map(examples_of, recorder.evaluated))) == sorted(
        all_ids(data, "validation") * 3
    )
    assert "eval_loss" in trainer.state.log_history[-2]


@pytest.mark.parametrize(
    ("name", "kind", "pack"),
    [
        *(("Trainer", kind, False) for kind in ("qwen2", "gpt_neox", "xglm", "bloom")),
        *(("Seq2SeqTrainer", kind, False) for kind in tiny.SEQ2SEQ),
        ("SFTTrainer", "qwen2", False),
        ("SFTTrainer", "qwen2", True),
        ("Trainer", "qwen2", True),
    ],
)
def test_accumulation_gives_the_gradient_of_one_big_batch(name, kind, pack, prepared):
    data = prepared(kind)
    options = {"gradient_accumulation_steps": 4, "max_steps": 1, "max_grad_norm": 0}
    trainer, recorder = make_trainer(data, tiny.model(kind), name, {"pack": pack}, **options)
    trainer.train()
    rows = [trainer.train_dataset[index]["rows"] for index in range(4)]
    examples = [tuple(stored(data)[i][0]) for i in (flat(flat(rows)) if pack else flat(rows))]
    assert len({int((batch["input_ids"] > 2).sum()) for batch in recorder.batches}) > 1
    assert_same_gradient(
        recorder.gradients[0], one_big_batch_gradient(tiny.model(kind), data, examples)
    )


def test_two_ranks(prepared):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    folders = [word for kind in ("qwen2", "t5") for word in (kind, prepared(kind).path)]

    def rank(number):
        return python(
            "-m",
            "tests.training.harness",
            *folders,
            env={**shared, "RANK": number, "LOCAL_RANK": number},
        )

    with ThreadPoolExecutor(2) as threads:
        for run in threads.map(rank, "01"):
            assert run.returncode == 0, run.stderr
    for kind in ("qwen2", "t5"):
        data, ranks = prepared(kind), [torch.load(f"{kind}-{number}.pt") for number in range(2)]
        steps = data.plan(max_tokens=BUDGET, world_size=2).batches // 2
        for way, epochs in (("trainer", 2), ("loop", 1)):
            assert [len(seen[way]) for seen in ranks] == [epochs * steps] * 2
            for at in range(0, epochs * steps, steps):
                assert sorted(flat(flat(seen[way][at : at + steps] for seen in ranks))) == all_ids(
                    data
                )
            expected = one_big_batch_gradient(
                tiny.model(kind), data, flat(flat(seen[way][:2] for seen in ranks))
            )
            for seen in ranks:
                assert_same_gradient(seen[f"{way} gradient"], expected)
        held_out = sorted([n for n in labels if n > 0] for _, labels in stored(data, "validation"))
        predicted = [[n for n in labels if n > 0] for labels in ranks[0]["predicted labels"]]
        assert sorted(predicted[: len(held_out)]) == held_out
        # Seq2SeqTrainer keeps the row that fills up the last step, as it does with any dataset.
        assert len(predicted) == len(held_out) + (kind == "t5")


def test_resuming_in_the_second_epoch_gives_the_same_weights(prepared):
    data = prepared("qwen2")
    steps = -(-data.plan(max_tokens=BUDGET).batches // 2)
    options = {"gradient_accumulation_steps": 2, "save_strategy": "steps", "save_steps": steps + 2}
    weights = []
    for checkpoint in (None, f"run/checkpoint-{steps + 2}"):
        trainer, recorder = make_trainer(
            data, tiny.model("qwen2", attention_dropout=0.1), **options
        )
        trainer.train(resume_from_checkpoint=checkpoint)
        weights.append(torch.cat([p.flatten() for p in trainer.model.parameters()]))
    assert len(recorder.gradients) == 2 * steps - 2
    assert torch.equal(*weights)


@pytest.mark.parametrize("kind", tiny.SEQ2SEQ)
def test_predict_with_generate(kind, prepared):
    data = prepared(kind)
    options = {"predict_with_generate": True, "generation_max_length": 5}
    trainer, _ = make_trainer(data, tiny.model(kind), "Seq2SeqTrainer", **options)
    predicted, rows = trainer.predict(trainer.eval_dataset), stored(data, "validation")
    order = flat(data.plan(max_tokens=BUDGET).rows("validation"))
    assert len(predicted.predictions) == len(rows)
    assert predicted.predictions.ndim == 2  # ids, and not logits
    for index, labels in zip(order, predicted.label_ids.tolist(), strict=True):
        assert labels[: len(rows[index][1])] == rows[index][1]


def test_it_says_what_it_changed(prepared):
    args = trl.SFTConfig("run", use_cpu=True, packing=True)
    with pytest.warns(
        DataprepWarning,
        match=r"per_device_train_batch_size=1 \(was 8\).*packing=False \(was True\)",
    ):
        prepared("qwen2").trainer_kwargs(tiny.model("qwen2"), args)


@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_set_ups_that_would_break_the_cap_are_refused(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    args = transformers.TrainingArguments("run", use_cpu=True)
    kwargs = data.trainer_kwargs(model, args)
    with pytest.raises(DataprepError, match="give the same SFTConfig"):
        trl.SFTTrainer(model, args, processing_class=data.tokenizer(), **kwargs)
    args.per_device_train_batch_size = 2
    with pytest.raises(DataprepError, match="2 items at once"):
        transformers.Trainer(model, args, **kwargs).train()
    args._n_gpu = 2
    with pytest.raises(DataprepError, match="torchrun --nproc-per-node 2"):
        data.trainer_kwargs(model, args)
