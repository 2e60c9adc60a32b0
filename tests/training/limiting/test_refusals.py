"""What `limit` refuses, and what it says when memory runs out."""

import datasets
import pytest
import torch
import transformers

import dataprep
from dataprep import DataprepError
from tests.training import custom_losses as custom
from tests.training.harness import make_trainer
from tests.training.limiting import runs
from tests.training.limiting.runs import BUDGET, plain_trainer, trl_trainer
from tests.training.limiting.test_same_run import MeanOverPaddingToo
from tests.training.oracle import weights


def assert_refused_before_a_step(trainer, message, budget=BUDGET):
    start = weights(trainer.model)
    with pytest.raises(DataprepError, match=message):
        dataprep.limit(trainer, budget).train()
    assert torch.equal(weights(trainer.model), start)


@pytest.mark.parametrize("max_tokens", [0, "4096", 1.5, True])
def test_a_budget_that_is_no_count(max_tokens):
    with pytest.raises(dataprep.errors.UsageError, match="max_tokens is"):
        dataprep.limit(plain_trainer(), max_tokens)


def test_something_that_is_no_trainer():
    with pytest.raises(dataprep.errors.UsageError, match="trainer is a LlamaForCausalLM"):
        dataprep.limit(runs.model())


@pytest.mark.parametrize("split", ["train_dataset", "eval_dataset"])
def test_a_row_that_cannot_fit(split):
    rows = runs.causal_rows()
    rows[17] = {key: values * 9 for key, values in rows[5].items()}
    message = f"row 17 of {split} costs 405 tokens. Raise max_tokens to at least 405, or truncate"
    assert_refused_before_a_step(plain_trainer(keywords={split: rows}), message)


def test_a_stream():
    stream = datasets.Dataset.from_list(runs.causal_rows()).to_iterable_dataset()
    trainer = plain_trainer(keywords={"train_dataset": stream, "eval_dataset": None}, **ONE_STEP)
    assert_refused_before_a_step(trainer, "a stream .* Pass a number", budget=None)
    assert_refused_before_a_step(trainer, "ids begin .* costs 45 tokens", budget=44)


ONE_STEP = {"max_steps": 1, "eval_strategy": "no"}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"pixel_values": torch.zeros(4, 8)}, '"pixel_values", and a token budget says nothing'),
        ({"teacher_logits": torch.zeros(4, 5, 6)}, r'"teacher_logits" of the shape \(4, 5, 6\)'),
        ({"notes": {"a": 1}}, '"notes", a dict'),
        ({"input_ids": torch.zeros(4, 2, 5)}, 'without "input_ids" of the shape'),
        (None, "a list, where limit knows only a dict"),
    ],
)
def test_inputs_that_it_does_not_know(extra, message):
    def collate(rows):
        batch = transformers.DataCollatorForSeq2Seq(runs.tokenizer())(rows)
        return rows if extra is None else {**batch, **extra}

    assert_refused_before_a_step(plain_trainer(keywords={"data_collator": collate}), message)


class Contrastive:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        vectors = torch.nn.functional.normalize(outputs.logits[:, 0])
        loss = torch.nn.functional.cross_entropy(vectors @ vectors.T, torch.arange(len(vectors)))
        return (outputs.loss + loss, outputs) if return_outputs else outputs.loss + loss


class AddsATermAfterwards(custom.OwnMean):
    def training_step(self, model, inputs, num_items_in_batch=None):
        loss = self.compute_loss(model, inputs) + model.lm_head.weight.square().mean()
        self.accelerator.backward(loss)
        return loss.detach()


class CouplesInEvaluation:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        if model.training:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        return Contrastive.compute_loss(self, model, inputs, return_outputs)


class PassesComputeLossBy:
    def training_step(self, model, inputs, num_items_in_batch=None):
        loss = model(**inputs).loss
        self.accelerator.backward(loss)
        return loss.detach()


class Fails:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return model(**inputs).logits.view(4, -1, runs.VOCABULARY)[3, 40].mean()


class NotANumber:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return model(**inputs).loss * torch.nan


@pytest.mark.parametrize(
    ("mixin", "message"),
    [
        (Contrastive, "this Contrastive: .* off in pieces. Its loss couples the rows"),
        (AddsATermAfterwards, "off in pieces"),
        (CouplesInEvaluation, "off in pieces"),
        (PassesComputeLossBy, "training_step doesn't give the batch .* to self.compute_loss"),
        (Fails, "on a trial batch of two short rows it failed with"),
        (NotANumber, "its loss was nan, which shows nothing"),
    ],
)
def test_a_loss_that_cannot_be_cut(mixin, message):
    assert_refused_before_a_step(plain_trainer(kind=runs.subclass(mixin)), message)


def test_class_weights_even_where_the_first_rows_have_one_class():
    def weighted(outputs, labels, num_items_in_batch=None):
        return torch.nn.functional.cross_entropy(outputs.logits, labels, torch.tensor([1.0, 5.0]))

    def rows(count=runs.ROWS, seed=0):
        return [{"input_ids": ids, "label": 0} for ids in runs.ids_of_unequal_lengths(count, seed)]

    collator = transformers.DataCollatorWithPadding(runs.tokenizer())
    keywords = {"data_collator": collator, "compute_loss_func": weighted}
    trainer = plain_trainer(runs.classifier(2), rows=rows, keywords=keywords)
    assert_refused_before_a_step(trainer, "couples the rows")


@pytest.mark.parametrize(
    ("name", "loss_type", "message"),
    [
        ("DPO", ["aot"], '"aot" sorts the pairs'),
        ("DPO", ["sigmoid", "sft"], '"sft" is a mean over a batch\'s tokens'),
        ("KTO", "kto", 'Use loss_type="apo_zero_unpaired"'),
    ],
)
def test_trls_losses_that_couple_rows(name, loss_type, message):
    assert_refused_before_a_step(trl_trainer(name, loss_type=loss_type), message)


@pytest.mark.parametrize("name", ["DPO", "KTO"])
def test_the_batches_of_an_older_trl(name):
    trainer = trl_trainer(name, **({"loss_type": "apo_zero_unpaired"} if name == "KTO" else {}))
    trainer.data_collator = lambda rows: {"prompt_input_ids": torch.ones(len(rows), 4)}
    assert_refused_before_a_step(trainer, f"needs the {name}Trainer of trl .* Upgrade trl")


def test_the_kto_trainer_that_logs_the_logits_of_its_padding(monkeypatch):
    trainer = trl_trainer("KTO", loss_type="apo_zero_unpaired")
    monkeypatch.setattr("trl.__version__", "1.8.0")
    assert_refused_before_a_step(trainer, "needs the KTOTrainer of trl 1.9 or later")


def test_a_coupling_that_is_zero_while_the_model_equals_its_reference():
    class Sorts:
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            self.loss_types = ["aot_unpaired"]
            return super().compute_loss(model, inputs, return_outputs)

    assert_refused_before_a_step(trl_trainer("DPO", Sorts), "couples the rows")


@pytest.mark.parametrize(
    ("kind", "separator", "message"),
    [("bloom", -100, "lets packed sequences see each other"), ("llama", 7, "first token to -100")],
)
def test_packed_sequences_that_are_not_apart(kind, separator, message):
    keywords = {"data_collator": transformers.DataCollatorWithFlattening(separator_id=separator)}
    assert_refused_before_a_step(plain_trainer(runs.model(kind), keywords=keywords), message)


def test_packed_sequences_with_a_value_for_the_whole_line():
    def collate(rows):
        return {**transformers.DataCollatorWithFlattening()(rows), "weight": torch.ones(1)}

    trainer = plain_trainer(keywords={"data_collator": collate})
    assert_refused_before_a_step(trainer, "inputs that belong to whole rows")


def test_packed_sequences_whose_loss_counts_the_padding():
    class AddsTheWidth(custom.OwnMean):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            return super().compute_loss(model, inputs) + inputs["input_ids"].shape[1]

    keywords = {"data_collator": transformers.DataCollatorWithFlattening()}
    trainer = plain_trainer(kind=runs.subclass(AddsTheWidth), keywords=keywords)
    assert_refused_before_a_step(trainer, "depends on the padding after the packed sequences")


def test_an_odd_number_of_sequences_for_pairs():
    trainer = trl_trainer("Reward")
    trainer.data_collator = lambda rows: {"input_ids": torch.ones(3, 4, dtype=torch.long)}
    assert_refused_before_a_step(trainer, "3 sequences, which are not pairs")


def test_neftune_on_packed_sequences():
    keywords = {"data_collator": transformers.DataCollatorWithFlattening()}
    trainer = plain_trainer(keywords=keywords, neftune_noise_alpha=5)
    assert_refused_before_a_step(trainer, "Leave out neftune_noise_alpha")


def test_batch_normalization():
    model, normalize = runs.model(), torch.nn.BatchNorm1d(32)
    model.normalize = normalize
    model.lm_head.register_forward_pre_hook(lambda _, args: normalize(args[0].mT).mT)
    assert_refused_before_a_step(plain_trainer(model), "couples the rows")
    assert not normalize.running_mean.any()


def test_padding_that_must_stay_and_does_not_fit():
    collator = transformers.DataCollatorForSeq2Seq(runs.tokenizer(), None, "max_length", 128)
    trainer = plain_trainer(
        None, runs.subclass(MeanOverPaddingToo), keywords={"data_collator": collator}
    )
    assert_refused_before_a_step(trainer, "one padded row, which costs 128 tokens")


def test_set_ups_that_it_cannot_serve(monkeypatch, prepared):
    trainer = plain_trainer()
    trainer.args.optim = "galore_adamw_layerwise"
    assert_refused_before_a_step(trainer, "updates the weights in each backward pass")
    with monkeypatch.context() as patch:
        patch.setenv("PARALLELISM_CONFIG_CP_SIZE", "2")
        assert_refused_before_a_step(trainer, "Under context parallelism")
    trainer.args._n_gpu = 2
    assert_refused_before_a_step(trainer, "torchrun --nproc-per-node 2")
    planned, _ = make_trainer(prepared("llama"), runs.model())
    assert_refused_before_a_step(planned, "come from trainer_kwargs")


def note_of_running_out(budget, above):
    def run_out(module, args, keywords):
        if torch.is_grad_enabled() and keywords["input_ids"].numel() > above:
            raise torch.OutOfMemoryError("out of memory")

    trainer = dataprep.limit(plain_trainer(train_sampling_strategy="sequential"), budget)
    trainer.model.register_forward_pre_hook(run_out, with_kwargs=True)
    with pytest.raises(torch.OutOfMemoryError) as raised:
        trainer.train()
    [note] = raised.value.__notes__
    return note


def test_running_out_of_memory_names_the_rows_and_a_budget():
    note = note_of_running_out(BUDGET, above=80)
    assert "at step 1, in a batch of 2 × 45 = 90 tokens, with the rows [0, 5] of train_" in note
    assert "Try max_tokens=67." in note
    assert "No budget helps, since the longest row costs 45" in note_of_running_out(45, above=40)
