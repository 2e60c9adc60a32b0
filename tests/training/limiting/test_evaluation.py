"""`evaluate` and `predict` under `limit`, against the stock trainer's."""

import numpy as np
import pytest
import torch
import transformers

import dataprep
from tests.training.limiting import runs
from tests.training.limiting.runs import BUDGET, plain_trainer


def predictions(make, budget=BUDGET):
    """What the trainer under `limit` predicts, and what the stock trainer does."""
    stock, limited = make(), dataprep.limit(make(), budget)
    with runs.Passes() as uncapped:
        expected = stock.predict(stock.eval_dataset)
    with runs.Passes() as capped:
        got = limited.predict(limited.eval_dataset)
    assert capped.worst <= budget < uncapped.worst
    assert got.metrics.get("test_loss") == pytest.approx(expected.metrics.get("test_loss"))
    assert np.array_equal(got.label_ids, expected.label_ids)
    return got, expected


@pytest.mark.parametrize("side", ["right", "left"])
def test_logits_come_in_the_shape_of_the_batch(side):
    keywords = {"data_collator": transformers.DataCollatorForSeq2Seq(runs.tokenizer(side))}
    got, expected = predictions(lambda: plain_trainer(keywords=keywords))
    is_trained = expected.label_ids != -100
    assert got.predictions.shape == expected.predictions.shape
    assert np.allclose(got.predictions[is_trained], expected.predictions[is_trained], atol=1e-4)


def test_logits_are_preprocessed_piece_by_piece():
    sizes = []

    def next_tokens(logits, labels):
        sizes.append(logits.shape[0] * logits.shape[1])
        return logits[:, :-1].argmax(-1)

    def accuracy(predicted):
        labels = predicted.label_ids[:, 1:]
        return {"sum": float(predicted.predictions[labels != -100].sum())}

    keywords = {"preprocess_logits_for_metrics": next_tokens, "compute_metrics": accuracy}
    expected = plain_trainer(keywords=keywords).evaluate()
    sizes.clear()
    got = dataprep.limit(plain_trainer(keywords=keywords), BUDGET).evaluate()
    assert got["eval_sum"] == expected["eval_sum"]
    assert max(sizes) <= BUDGET


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_classifier_with_as_many_classes_as_a_piece_is_wide(has_labels):
    def rows(count=runs.ROWS, seed=0):
        made = [{"input_ids": ids} for ids in runs.ids_of_unequal_lengths(count, seed)]
        return [{**row, "label": len(row["input_ids"])} for row in made] if has_labels else made

    keywords = {"data_collator": transformers.DataCollatorWithPadding(runs.tokenizer())}

    def make():
        return plain_trainer(runs.classifier(48), rows=rows, keywords=keywords)

    keywords["data_collator"].pad_to_multiple_of = 48
    got, expected = predictions(make)
    assert np.allclose(got.predictions, expected.predictions, atol=1e-4)


@pytest.mark.parametrize("generates", [True, False])
def test_seq2seq(generates):
    def make():
        options = {"predict_with_generate": generates, "generation_max_length": 24}
        model, kind = runs.model("t5", num_layers=1), transformers.Seq2SeqTrainer
        return plain_trainer(model, kind, runs.seq2seq_rows, **options)

    got, expected = predictions(make)
    if generates:
        assert np.array_equal(got.predictions, expected.predictions)
        return
    assert [part.shape for part in got.predictions] == [p.shape for p in expected.predictions]
    is_trained = expected.label_ids != -100
    logits, stock_logits = got.predictions[0][is_trained], expected.predictions[0][is_trained]
    assert np.allclose(logits, stock_logits, atol=1e-4)


def test_several_evaluation_sets(capsys):
    sets = {"near": runs.causal_rows(7, seed=1), "far": runs.causal_rows(7, seed=2)}
    expected = plain_trainer(keywords={"eval_dataset": sets}).evaluate()
    torch.manual_seed(0)
    got = dataprep.limit(plain_trainer(keywords={"eval_dataset": sets}), BUDGET).evaluate()
    assert got["eval_far_loss"] == pytest.approx(expected["eval_far_loss"], rel=1e-5)
    assert 'The longest row of eval_dataset["far"] is row 5' in capsys.readouterr().err
