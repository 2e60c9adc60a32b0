"""Measuring a trainer's rows, and the shapes that they promise."""

import datasets
import numpy as np
import pytest
import transformers

import dataprep
from dataprep.planning.shapes import BatchShape
from dataprep.training.limiting import lengths
from dataprep.training.limiting.limiter import budget_of
from dataprep.training.limiting.trainer_rows import measure_rows
from tests.training.limiting import runs
from tests.training.limiting.runs import BUDGET, plain_trainer, run, trl_trainer


def in_arrow(rows, **options):
    dataset = datasets.Dataset.from_list(rows(60)).shuffle(seed=0)
    return plain_trainer(keywords={"train_dataset": dataset}, **options)


def padded_rows(count):
    rows = runs.tokenizer().pad([{"input_ids": ids} for ids in runs.ids_of_unequal_lengths(count)])
    pairs = zip(rows["input_ids"], rows["attention_mask"], strict=True)
    return [{"input_ids": ids, "attention_mask": mask, "labels": ids} for ids, mask in pairs]


TRAINERS = {
    "padded": lambda: in_arrow(padded_rows),
    "seq2seq": lambda: in_arrow(runs.seq2seq_rows, made=runs.model("t5")),
    "packed": lambda: trl_trainer("SFT", packing=True, max_length=48),
    "truncated pairs": lambda: trl_trainer("DPO", max_length=24),
}


@pytest.mark.parametrize("case", TRAINERS)
def test_lengths_from_columns_are_the_collators(case):
    examples = measure_rows(TRAINERS[case]()).train.examples
    fast, plain = lengths._from_columns(examples), lengths.from_the_collator(examples)
    for name, expected in vars(plain).items():
        assert np.array_equal(getattr(fast, name), expected), name


def test_a_collator_that_disagrees_with_the_columns_decides():
    def collate(rows):
        doubled = [{key: values * 2 for key, values in row.items()} for row in rows]
        return transformers.DataCollatorForSeq2Seq(runs.tokenizer())(doubled)

    trainer = in_arrow(runs.causal_rows)
    trainer.data_collator = collate
    assert measure_rows(trainer).least_budget == 90


def test_padding_that_must_stay_counts_in_the_longest_row():
    """XGLM's positions count the padding on the left."""
    collator = transformers.DataCollatorForSeq2Seq(runs.tokenizer("left"), pad_to_multiple_of=16)
    rows = measure_rows(plain_trainer(runs.model("xglm"), keywords={"data_collator": collator}))
    assert (rows.train.longest_row, rows.least_budget) == (5, 48)


def test_the_shapes_of_pairs():
    rows = measure_rows(trl_trainer("DPO", max_length=24))
    assert (rows.facts.kind, rows.facts.sequences, rows.rows_per_step) == ("dpo", 2, 8)
    assert rows.train.stock_shapes() == [BatchShape(8, 24)]
    assert rows.train.piece_shapes(150) == [BatchShape(6, 24)]
    [batch] = rows.train.worst_batches(150)
    assert batch["input_ids"].shape == batch["completion_mask"].shape == (6, 24)


def test_the_default_budget_is_the_longest_row_and_a_second_call_changes_it(capsys):
    trainer = plain_trainer()
    assert budget_of(trainer) is None
    assert budget_of(dataprep.limit(trainer)) == 45
    capsys.readouterr()
    assert budget_of(dataprep.limit(trainer, BUDGET)) == BUDGET
    assert capsys.readouterr().err.startswith(
        "dataprep: The longest row of train_dataset is row 5, with 45 tokens. The worst batch is "
        "2 × 45 = 90 tokens under max_tokens=96, and 4 × 45 = 180 without it.\n"
    )


def test_the_worst_shape_runs_in_the_second_step_though_its_row_comes_last():
    def make():
        rows = sorted(runs.causal_rows(), key=lambda row: len(row["input_ids"]))
        return plain_trainer(keywords={"train_dataset": rows}, train_sampling_strategy="sequential")

    limited, _ = runs.compare(make)
    assert (2, 2, 45) in limited.passes
    assert limited.worst == 90


def test_rows_that_change_after_the_call_are_measured_again():
    trainer = dataprep.limit(plain_trainer(), BUDGET)
    trainer.train_dataset = [{key: 3 * row[key] for key in row} for row in runs.causal_rows()]
    with pytest.raises(dataprep.DataprepError, match="row 5 of train_dataset costs 135"):
        run(trainer)
