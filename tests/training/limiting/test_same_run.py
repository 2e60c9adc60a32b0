"""Each trainer under `limit`, against its stock run."""

import csv
import pickle
from copy import deepcopy
from pathlib import Path

import datasets
import peft
import pytest
import torch
import transformers

import dataprep
from tests import tiny
from tests.helpers import SAMPLES
from tests.training import custom_losses as custom
from tests.training.harness import arguments
from tests.training.limiting import runs
from tests.training.limiting.runs import BUDGET, JOINED, compare, plain_trainer, run, trl_trainer
from tests.training.oracle import weights


def test_trainer():
    limited, stock = compare(plain_trainer)
    assert stock.worst > BUDGET
    assert max(limited.passes, key=lambda seen: seen[1] * seen[2])[0] <= 2


def test_short_rows_of_a_step_are_joined():
    limited, stock = compare(lambda: plain_trainer(**JOINED))
    assert len(limited.passes) < len(stock.passes) / 2


@pytest.mark.parametrize("kind", ["t5", "mbart"])
def test_seq2seq(kind):
    """These models ignore the step's token count, so each batch is a mean of its own."""

    def make():
        model = runs.model(kind)
        collator = transformers.DataCollatorForSeq2Seq(runs.tokenizer(), model)
        keywords = {"data_collator": collator}
        return plain_trainer(model, transformers.Seq2SeqTrainer, runs.seq2seq_rows, keywords)

    # The second budget is too small for the longest source beside the longest target.
    assert compare(make, budget={"t5": BUDGET, "mbart": 60}[kind])[1].worst > BUDGET


class RowMean:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        of_rows = custom.cross_entropy(outputs, labels, "none").sum(1) / (labels[:, 1:] >= 0).sum(1)
        return (of_rows.mean(), outputs) if return_outputs else of_rows.mean()


class PlainSum:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        loss = custom.cross_entropy(outputs, inputs["labels"], "sum") / 100
        return (loss, outputs) if return_outputs else loss


class CountAndMean:
    """Divides one term by the step's count, and the other by the batch's."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        is_trained = inputs["labels"][:, 1:] >= 0
        loss = loss + 0.01 * outputs.logits[:, :-1].logsumexp(-1)[is_trained].square().mean()
        return (loss, outputs) if return_outputs else loss


class MeanOverPaddingToo:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        loss = custom.cross_entropy(outputs, inputs["labels"], "none").mean()
        return (loss, outputs) if return_outputs else loss


class OwnBackward(custom.OwnMean):
    def training_step(self, model, inputs, num_items_in_batch=None):
        loss = self.compute_loss(model.train(), inputs) / 3
        loss.backward()
        return loss.detach()


@pytest.mark.parametrize(
    "mixin",
    [
        custom.OwnMean,
        custom.OwnSum,
        RowMean,
        PlainSum,
        CountAndMean,
        MeanOverPaddingToo,
        OwnBackward,
    ],
)
def test_a_subclass_with_its_own_loss(mixin):
    compare(lambda: plain_trainer(kind=runs.subclass(mixin)))


def test_a_mean_over_tokens_is_never_joined():
    limited, _ = compare(lambda: plain_trainer(kind=runs.subclass(custom.OwnMean), **JOINED))
    assert {rows for _, rows, _ in limited.passes} == {1}


def test_rows_with_nothing_to_train():
    def rows(count=runs.ROWS, seed=0):
        made = runs.causal_rows(count, seed)
        for row in made[5::3]:  # the longest row too
            row["labels"] = [-100] * len(row["labels"])
        return made

    compare(lambda: plain_trainer(kind=runs.subclass(custom.OwnMean), rows=rows), budget=48)


@pytest.mark.parametrize("kind", ["llama", "xglm"])
def test_padding_on_the_left(kind):
    """The first token is predicted from a pad token, and XGLM's positions count the padding."""

    def rows(count=runs.ROWS, seed=0):
        return [{"input_ids": ids} for ids in runs.ids_of_unequal_lengths(count, seed)]

    collator = transformers.DataCollatorForLanguageModeling(runs.tokenizer("left"), mlm=False)
    keywords = {"data_collator": collator}
    compare(lambda: plain_trainer(runs.model(kind), rows=rows, keywords=keywords))


def test_a_collator_that_masks_at_random():
    """Measuring the rows and trying the loss draw nothing from the run's generators."""

    def collate(rows):
        batch = transformers.DataCollatorForSeq2Seq(runs.tokenizer())(rows)
        batch["input_ids"][torch.rand(batch["input_ids"].shape) < 0.2] = 1
        return batch

    compare(lambda: plain_trainer(keywords={"data_collator": collate}))


def test_a_stream_and_model_init():
    def make():
        stream = datasets.Dataset.from_list(runs.causal_rows()).to_iterable_dataset()
        keywords = {"train_dataset": stream, "model": None, "model_init": lambda: runs.model()}
        return plain_trainer(keywords=keywords, max_steps=3)

    compare(make)


def test_a_stock_checkpoint_resumes_under_any_budget():
    saving = {
        "save_strategy": "steps",
        "save_steps": 1,
        "optim": "adamw_torch",
        "adam_epsilon": 0.1,
    }
    stock = run(plain_trainer(**saving))
    stock_arguments = Path("run/checkpoint-3/training_args.bin").read_bytes()
    trainer = plain_trainer(**saving)
    resumed = run(trainer, 48, resume_from_checkpoint="run/checkpoint-1")
    del resumed.logs[-1], stock.logs[-1]  # the summary counts only the steps of its own call
    runs.assert_same_run(resumed, stock, budget=48)
    assert Path("run/checkpoint-3/training_args.bin").read_bytes() == stock_arguments
    assert b"dataprep" not in Path("run/checkpoint-3/trainer_state.json").read_bytes()
    assert b"dataprep" not in pickle.dumps(trainer.model)


def test_an_auxiliary_loss_keeps_its_weight():
    """It depends on the cut, but it must not count once for each piece."""

    def first_loss(budget):
        model = runs.model("mixtral", output_router_logits=True, router_aux_loss_coef=5.0)
        return run(plain_trainer(model, max_steps=1, eval_strategy="no"), budget).logs[0]["loss"]

    assert first_loss(48) == pytest.approx(first_loss(None), rel=0.1)


def test_16_bits_are_not_refused():
    def update(budget):
        kind = runs.subclass(custom.OwnMean)
        return run(plain_trainer(kind=kind, bf16=True, max_steps=1), budget).update

    stock = update(None)
    assert (update(BUDGET) - stock).norm() < 0.03 * stock.norm()


class CallsSuper:
    """With a subclass, trl's metrics are averaged over the pieces, and not computed again."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        result = super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        return (2 * result[0], result[1]) if return_outputs else 2 * result


LORA = {"peft_config": peft.LoraConfig(target_modules=["q_proj", "v_proj"], lora_alpha=64)}
UNPAIRED = {"loss_type": "apo_zero_unpaired"}
TRL_CASES = {
    "sft": ("SFT", {}),
    "sft, packed": ("SFT", {"packing": True, "max_length": 48, "gradient_accumulation_steps": 1}),
    "sft, padding-free": ("SFT", {"padding_free": True, "max_length": None}),
    "sft, subclass": ("SFT", {"mixin": CallsSuper}),
    "dpo": ("DPO", {}),
    "dpo, adapters": ("DPO", {"keywords": LORA, "gradient_checkpointing": True}),
    "dpo, subclass": ("DPO", {"mixin": CallsSuper}),
    "reward": ("Reward", {}),
    "reward, subclass": ("Reward", {"mixin": CallsSuper}),
    "kto": ("KTO", UNPAIRED),
    "kto, subclass": ("KTO", {"mixin": CallsSuper, **UNPAIRED}),
}


@pytest.mark.parametrize("case", TRL_CASES)
def test_trl(case):
    name, options = TRL_CASES[case]
    budget = 48 if name == "KTO" else BUDGET
    limited, stock = compare(lambda: trl_trainer(name, **options), budget)
    assert limited.passes != stock.passes
    assert len(stock.logs[0]) > 6, "there are side metrics to compare"


@pytest.mark.parametrize("name", ["SFT", "DPO"])
def test_trls_short_rows_are_joined_and_keep_the_metrics_of_their_batches(name):
    pytest.importorskip("trl", minversion="1.15")
    limited, stock = compare(lambda: trl_trainer(name, eval_strategy="no", **JOINED), 2 * BUDGET)
    assert len(limited.passes) < len(stock.passes) * 2 / 3


def test_the_precompute_pass_is_capped(capsys):
    with runs.Passes() as uncapped:
        stock = trl_trainer("DPO", precompute_ref_log_probs=True)
    with runs.Passes() as capped:
        limited = trl_trainer("DPO", precompute_ref_log_probs=True, limited_to=BUDGET)
    assert capped.worst <= BUDGET < uncapped.worst
    runs.assert_same_run(run(limited), run(stock))

    dataprep.limit(stock, BUDGET)
    assert "dataprep.limit(DPOTrainer, max_tokens=96)(...)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "adds_eos", "hides_eos"),
    [("mbart", True, False), ("xglm", False, False), ("xglm", True, False), ("xglm", True, True)],
)
def test_whole_dataset_padding(kind, adds_eos, hides_eos, capsys):
    """One call of the tokenizer pads all rows with EOS, and the labels are a copy of the ids. The
    stock run to compare with trains each row up to its first EOS. A mask that is made by
    `ids != pad` hides that EOS."""
    eos = runs.model(kind).config.eos_token_id

    def make(masks):
        ids = [torch.tensor(row + [eos] * adds_eos) for row in runs.ids_of_unequal_lengths()]
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=eos)
        rows = []
        for row, line in zip(ids, padded, strict=True):
            mask = line != eos if hides_eos else torch.arange(len(line)) < len(row)
            labels = line.masked_fill((line == eos).cumsum(0) > 1, -100) if masks else line.clone()
            rows.append({"input_ids": line, "attention_mask": mask.long(), "labels": labels})
        keywords = {"train_dataset": rows, "eval_dataset": rows[:8], "data_collator": None}
        return plain_trainer(runs.model(kind), keywords=keywords)

    limited = run(make(masks=False), BUDGET)
    runs.assert_same_run(limited, run(make(masks=True)))
    assert min(length for _, _, length in limited.passes) < 45
    assert capsys.readouterr().err.count("The labels cover the padding") == 1


@pytest.mark.parametrize(("kind", "tokenizer"), [("mbart", "mbart"), ("xglm", "bos")])
def test_a_script_that_pads_its_whole_table_needs_only_the_line(kind, tokenizer, tokenizers):
    with open(SAMPLES / "support_ru.csv", encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))[:12]
    tokenizer = deepcopy(tokenizers[tokenizer])
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"
    texts = [f"{row['Вопрос']} {row['Ответ']}" for row in rows]
    encodings = tokenizer(texts, padding=True, return_tensors="pt")

    class Table(torch.utils.data.Dataset):
        def __len__(self):
            return len(texts)

        def __getitem__(self, index):
            item = {key: values[index] for key, values in encodings.items()}
            return {**item, "labels": item["input_ids"].clone()}

    args = arguments(num_train_epochs=1, learning_rate=1e-2, per_device_train_batch_size=4)
    trainer = transformers.Trainer(tiny.model(kind), args, train_dataset=Table())
    start, shapes = weights(trainer.model), []
    trainer.model.register_forward_pre_hook(
        lambda _, args, batch: shapes.append(batch["input_ids"].shape), with_kwargs=True
    )
    dataprep.limit(trainer).train()
    assert 0 < (weights(trainer.model) - start).norm() < torch.inf
    assert max(shape.numel() for shape in shapes) == encodings["input_ids"].shape[1]


def test_a_class_for_each_token_stays_on_the_padding(capsys):
    def collate(rows):
        batch = runs.tokenizer().pad([{"input_ids": row["input_ids"]} for row in rows])
        batch = batch.convert_to_tensors("pt")
        return {**batch, "labels": batch["input_ids"] % 3}

    def make():
        model = runs.classifier(3, transformers.AutoModelForTokenClassification)
        return plain_trainer(model, keywords={"data_collator": collate})

    compare(make)
    assert "labels cover" not in capsys.readouterr().err


def test_answers_of_one_token_beside_rows_with_none():
    """trl rounds a token count below 1 up, so no piece's share of the count may be that small."""
    rows = []
    for number, ids in enumerate(runs.ids_of_unequal_lengths(8)):
        answer = [ids[-1] if number % 2 else -100]
        rows.append({"input_ids": ids, "labels": [-100] * (len(ids) - 1) + answer})

    def make():
        trainer = trl_trainer("SFT", per_device_train_batch_size=8, eval_strategy="no")
        trainer.train_dataset = datasets.Dataset.from_list(rows)
        return trainer

    compare(make, budget=45)


def test_neftune_keeps_the_padded_length_by_which_its_noise_is_scaled():
    stock = run(plain_trainer(neftune_noise_alpha=5))
    limited = run(plain_trainer(neftune_noise_alpha=5), BUDGET)
    assert limited.worst <= BUDGET < stock.worst
    assert {seen[2] for seen in limited.passes} == {seen[2] for seen in stock.passes}


def test_a_model_that_takes_one_row_at_a_time():
    """Without a pad token a classifier refuses two rows, so the batches pass as they are."""

    def make():
        rows = [{"input_ids": ids, "label": len(ids) % 2} for ids in runs.ids_of_unequal_lengths()]
        collator = transformers.DataCollatorWithPadding(runs.tokenizer())
        keywords = {"train_dataset": rows, "eval_dataset": None, "data_collator": collator}
        model = runs.classifier(2, pad_token_id=None)
        return plain_trainer(model, keywords=keywords, eval_strategy="no", **JOINED)

    compare(make)


def test_limit_changes_nothing_until_the_run():
    trainer = plain_trainer()
    arguments, start, state = trainer.args.to_dict(), weights(trainer.model), torch.get_rng_state()
    dataprep.limit(trainer)
    assert trainer.args.to_dict() == arguments
    assert torch.equal(weights(trainer.model), start)
    assert torch.equal(torch.get_rng_state(), state)
