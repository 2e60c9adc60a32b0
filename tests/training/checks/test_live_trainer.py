"""`fit` and `preflight` with `trainer=`."""

import datasets
import numpy as np
import peft
import pytest
import torch
import transformers
import trl

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.memory import losses
from dataprep.memory.attention import stock_attention
from tests import tiny
from tests.training.harness import arguments, make_trainer
from tests.training.limiting import runs

pytestmark = [
    pytest.mark.usefixtures("in_this_process"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
needs_tiled_head = pytest.mark.skipif(
    not losses.trl_tiled_loss(), reason="this trl has no tiled head"
)
LORA = peft.LoraConfig(task_type="CAUSAL_LM")
WORDS = 100_000


def figures(trainer, **options):
    return dataprep.fit(trainer=trainer, **{"gpu": "3090", **options})._figures


def test_adapters_that_the_trainer_adds_are_seen(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    with pytest.warns(DataprepWarning, match="If SFTTrainer gets a peft_config.* trainer=trainer"):
        before = dataprep.fit(data, model=model, args=arguments(trl.SFTConfig), gpu="3090")
    assert before._figures["trainable_parameters"] == model.num_parameters()
    trainer, _ = make_trainer(data, model, "SFTTrainer", keywords={"peft_config": LORA})
    after = figures(trainer)
    assert after["recipe"]["method"] == "lora"
    assert after["trainable_parameters"] == trainer.model.get_nb_trainable_parameters()[0]
    assert after["batch"]["tokens"] == trainer.train_dataset.feed.schedule.shapes.worst.tokens


@needs_tiled_head
def test_an_evaluation_with_logits_gets_smaller_batches_and_is_predicted(prepared):
    data, kept = prepared("qwen2"), []

    def make(**keywords):
        model, batching = tiny.model("qwen2", vocab_size=WORDS), {"max_tokens": 720}
        keywords["preprocess_logits_for_metrics"] = lambda logits, _: logits.argmax(-1)
        return make_trainer(data, model, "SFTTrainer", batching, keywords)

    def worst_evaluated(trainer, recorder):
        loss = trainer.evaluate()["eval_loss"]
        return max(batch["input_ids"].numel() for batch in recorder.evaluated), loss

    plain, with_metrics = make(), make(compute_metrics=lambda found: kept.append(found) or {})
    (whole, loss), (smaller, same_loss) = worst_evaluated(*plain), worst_evaluated(*with_metrics)
    assert smaller <= 90 < 300 < whole
    assert same_loss == pytest.approx(loss, rel=1e-5)
    assert len(kept[0].predictions) == len(data.dataset("validation"))
    assert with_metrics[0].args.eval_accumulation_steps is None
    assert figures(plain[0], max_tokens=96)["parts"]["logits"] < 4 * smaller * WORDS / 2
    answer = figures(with_metrics[0], max_tokens=96)
    assert "an evaluation batch" in answer["summary"]
    assert answer["parts"]["logits"] >= 2 * 4 * smaller * WORDS


def test_predictions_keep_their_order_under_the_smaller_batches(prepared, monkeypatch):
    trainer, _ = make_trainer(prepared("qwen2"), tiny.model("qwen2"), batching={"max_tokens": 720})
    whole = trainer.predict(trainer.eval_dataset).label_ids
    monkeypatch.setattr(
        "dataprep.training.trainer.evaluation.needs_smallest_batches", lambda _: True
    )
    assert np.array_equal(trainer.predict(trainer.eval_dataset).label_ids, whole)


def test_a_stock_trainer_needs_no_folder_and_is_advised_to_limit():
    trainer = runs.plain_trainer(tiny.model("llama", vocab_size=WORDS), eval_strategy="no")
    trainer.eval_dataset = None
    stock = figures(trainer, gpu="1GiB sm86")
    assert (stock["verdict"], stock["batch"]["rows"], stock["batch"]["length"]) == (
        "does not fit",
        4,
        45,
    )
    assert f"dataprep.limit(trainer, max_tokens={stock['max_tokens']})" in stock["summary"]
    dataprep.limit(trainer, stock["max_tokens"])
    limited = figures(trainer, gpu="1GiB sm86")
    assert limited["verdict"] == "fits"
    assert limited["batch"]["tokens"] <= stock["max_tokens"]


def test_a_stock_trainers_evaluation_batch_counts():
    """Trainer's default is 8 rows, whatever the training's batch size."""
    sizes = {"per_device_train_batch_size": 1, "per_device_eval_batch_size": 8}
    trainer = runs.plain_trainer(tiny.model("llama", vocab_size=WORDS), **sizes)
    assert "an evaluation batch of 8 × 45" in figures(trainer)["summary"]
    assert [shape.rows for shape in dataprep.preflight(trainer=trainer).batches] == [1, 8]
    trainer.compute_metrics = dict
    with pytest.raises(DataprepError, match="Set eval_accumulation_steps=1"):
        figures(trainer)


def test_a_stock_trainer_may_get_the_math_kernel():
    trainer = runs.plain_trainer(runs.model("qwen2"))
    with stock_attention(), pytest.warns(DataprepWarning, match="a batch with no padding"):
        assert "on unpadded batches" in figures(trainer)["assumptions"][0]
    with stock_attention():
        assert "on padded batches" in figures(dataprep.limit(trainer, 96))["assumptions"][0]


@needs_tiled_head
def test_dpo_counts_both_halves_and_its_reference():
    separate = runs.trl_trainer("DPO")
    separate.eval_dataset = None
    with_reference = figures(separate)
    assert with_reference["batch"]["rows"] == 2 * separate.args.per_device_train_batch_size
    size = 4 * separate.model.num_parameters()
    assert with_reference["parts"]["weights"] == pytest.approx(2 * size, rel=0.01)
    adapted = figures(runs.trl_trainer("DPO", keywords={"peft_config": LORA}))
    assert adapted["parts"]["weights"] == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize("name", ["SFT", "DPO", "Reward", "KTO"])
def test_preflight_runs_the_trainers_own_loss_and_leaves_no_trace(name):
    def make():
        more = {"loss_type": "apo_zero_unpaired"} if name == "KTO" else {}
        return dataprep.limit(runs.trl_trainer(name, **more), runs.BUDGET)

    tried = make()
    with runs.Passes() as passes:
        result = dataprep.preflight(trainer=tried)
    assert result.ok
    assert passes.worst == max(shape.tokens for shape in result.batches) <= runs.BUDGET
    if name == "Reward" or losses.trl_tiled_loss():
        assert figures(tried)["verdict"] == "fits"
    runs.assert_same_run(runs.run(tried), runs.run(make()))


def test_a_stream_is_refused_with_the_way_out():
    rows = datasets.Dataset.from_list(runs.causal_rows()).to_iterable_dataset()
    trainer = runs.plain_trainer(keywords={"train_dataset": rows}, max_steps=1)
    with pytest.raises(DataprepError, match='shape="1x4096"'):
        figures(trainer)
    assert figures(trainer, shape="1x4096")["batch"]["tokens"] == 4096


def test_a_loss_of_the_users_is_taken_at_its_largest():
    class Own(transformers.Trainer):
        def compute_loss(self, model, inputs, **_):
            return model(**inputs).loss

    def logits(kind):
        return figures(runs.plain_trainer(tiny.model("llama", vocab_size=WORDS), kind))["parts"][
            "logits"
        ]

    with pytest.warns(DataprepWarning, match="a loss of its own"):
        assert logits(Own) > logits(transformers.Trainer)


def test_the_largest_budget_cuts_no_batch_that_fits():
    assert figures(runs.plain_trainer(gradient_accumulation_steps=1))["max_tokens"] == 4 * 45


@pytest.mark.parametrize("added", ["by transformers", "as an idle second"])
def test_adapters_count_however_they_were_added(added):
    wide = peft.LoraConfig(r=512, target_modules="all-linear")
    if added == "by transformers":
        pytest.importorskip("peft", minversion="0.18.2")  # which transformers asks for here
        model = runs.model()
        model.add_adapter(wide)
    else:
        model = peft.get_peft_model(runs.model(), LORA)
        model.add_adapter("idle", wide)
    real = sum(weight.nbytes for weight in model.parameters())
    predicted = figures(runs.plain_trainer(model))["parts"]["weights"]
    assert predicted == pytest.approx(real, rel=0.001)


def test_model_init_holds_two_models():
    def make():
        return peft.get_peft_model(tiny.model("llama", hidden_size=1024), LORA)

    trainer = runs.plain_trainer(keywords={"model": None, "model_init": make})
    real = sum(weight.nbytes for weight in trainer.model.parameters())
    assert figures(trainer, shape="1x8")["parts"]["weights"] == pytest.approx(2 * real, rel=0.001)


@pytest.mark.parametrize("narrow", ["adapters", "head"])
def test_fp16_autocast_over_16_bits_beside_the_base_is_refused(narrow):
    config = peft.LoraConfig(modules_to_save=["lm_head"] if narrow == "head" else None)
    model = peft.get_peft_model(
        runs.model().half(), config, autocast_adapter_dtype=narrow == "head"
    )
    with pytest.raises(DataprepError, match=r"Call \.float\(\) on the weights that are trained"):
        figures(runs.plain_trainer(model), autocast="fp16")


def test_a_number_of_cards_wins_over_the_trainers():
    assert figures(runs.plain_trainer(), gpu="2x3090")["recipe"]["sharding"] == "ddp"


def test_preflight_generates_as_the_evaluation_will():
    settings = {"generation_max_length": 30, "generation_num_beams": 3}
    kind, rows = transformers.Seq2SeqTrainer, runs.seq2seq_rows
    trainer = runs.plain_trainer(
        runs.model("t5"), kind, rows, predict_with_generate=True, **settings
    )
    trainer.compute_metrics = dict
    with runs.Passes() as passes:
        assert dataprep.preflight(trainer=trainer).ok
    assert passes.shapes.count((6 * 3, 1)) == 29


def test_what_is_no_trainer_or_no_model_of_transformers_is_named():
    for function in (dataprep.fit, dataprep.preflight):
        for wrong in (transformers.Trainer, runs.model(), "trainer"):
            with pytest.raises(DataprepError, match="Give a trainer"):
                function(trainer=wrong)
        with pytest.raises(DataprepError, match="take a trainer as trainer="):
            function(runs.plain_trainer())
        with pytest.raises(DataprepError, match="Give transformers' TrainingArguments"):
            function(model=runs.model(), args={"bf16": True})
    trainer = runs.plain_trainer(torch.nn.Linear(1, 1))
    with pytest.raises(DataprepError, match="Linear is no PreTrainedModel"):
        figures(trainer)
    with pytest.warns(DataprepWarning, match="Linear is no PreTrainedModel"):
        assert not dataprep.preflight(trainer=trainer).ok


def test_preflight_passes_no_run_under_data_parallel():
    trainer = runs.plain_trainer()
    trainer.args._n_gpu = 2
    with pytest.warns(DataprepWarning, match="DataParallel"):
        assert not dataprep.preflight(trainer=trainer).ok


def test_the_cache_that_trainer_fails_to_turn_off_counts_in_evaluation():
    def peak(use_cache):
        model = runs.model("t5", d_kv=64, num_layers=4, use_cache=use_cache)
        rows = {"eval_dataset": runs.seq2seq_rows(256)}
        sizes = {"per_device_train_batch_size": 1, "per_device_eval_batch_size": 256}
        trainer = runs.plain_trainer(model, rows=runs.seq2seq_rows, keywords=rows, **sizes)
        return figures(trainer)["allocated_bytes"]

    # Keys and values in fp32, of four layers with four heads, for source and target.
    cache = 2 * 4 * 4 * 4 * 64 * 256 * (45 + 20)
    assert cache / 2 < peak(True) - peak(False) <= cache


def test_rows_that_are_not_tokenized_and_a_missing_card_are_named():
    rows = datasets.Dataset.from_dict({"text": ["a", "b"]})
    with pytest.raises(DataprepError, match="can't load its train_dataset: No columns"):
        figures(runs.plain_trainer(keywords={"train_dataset": rows}))
    with pytest.raises(DataprepError, match="no GPU to predict for"):
        figures(runs.plain_trainer(), gpu=None)
