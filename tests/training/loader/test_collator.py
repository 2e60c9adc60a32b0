from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from dataprep import Collator, DataprepError, TokenBudgetSampler
from tests import tiny

EOS_AS_PAD = SimpleNamespace(pad_token_id=None, eos_token_id=2, padding_side="right")


def lists(batch):
    assert all(tensor.dtype == torch.int64 for tensor in batch.values())
    return {name: tensor.tolist() for name, tensor in batch.items()}


@pytest.mark.parametrize("kind", [list, np.int32, torch.tensor, lambda ids: torch.tensor([ids])])
def test_padding_is_masked_and_the_end_token_is_not(kind):
    batch = Collator(EOS_AS_PAD, pad_to_multiple_of=4)(
        [{"input_ids": kind([5, 6, 2])}, kind([7, 2])]
    )
    assert lists(batch) == {
        "input_ids": [[5, 6, 2, 2], [7, 2, 2, 2]],
        "attention_mask": [[1, 1, 1, 0], [1, 1, 0, 0]],
        "labels": [[5, 6, 2, -100], [7, 2, -100, -100]],
    }


def test_rows_that_were_padded_to_the_whole_dataset_are_padded_anew():
    row = {
        "input_ids": [5, 2, 2, 2, 2],
        "attention_mask": [1, 1, 0, 0, 0],
        "labels": [5, 2, 2, 2, 2],
    }
    assert lists(Collator(EOS_AS_PAD, pad_to_multiple_of=1)([row]))["labels"] == [[5, 2]]


def test_left_padding_gives_the_loss_of_right_padding():
    rows, model = [[5, 6, 7, 8, 2], [9, 2]], tiny.model("gpt2").eval()
    left, right = (Collator(EOS_AS_PAD, padding_side=side)(rows) for side in ("left", "right"))
    assert left["attention_mask"][1].tolist() == [0] * 6 + [1, 1]
    assert model(**left).loss.item() == pytest.approx(model(**right).loss.item(), abs=1e-5)


def test_seq2seq():
    collator = Collator(EOS_AS_PAD, task="seq2seq", pad_to_multiple_of=1, decoder_start_id=0)
    batch = collator(
        [{"input_ids": [5], "labels": [6, 7, 2]}, {"input_ids": [5, 6], "labels": [2]}]
    )
    assert lists(batch)["labels"] == [[6, 7, 2], [2, -100, -100]]
    assert lists(batch)["decoder_input_ids"] == [[0, 6, 7], [0, 2, 2]]
    assert list(collator([[5, 6]])) == ["input_ids", "attention_mask"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            [[1], {"input_ids": [3] * 17, "id": "t-9"}],
            r"2 × 24 = 48 tokens is over max_tokens=40.*row 1 of the batch \(id t-9\)",
        ),
        ([{"text": "hi"}], "Tokenize the rows first"),
        ([{"input_ids": [1, 2], "labels": [1]}], 'pass task="seq2seq"'),
        ([{"input_ids": []}], "empty"),
        ([{"input_ids": [1.5]}], "not a flat list of integers"),
    ],
)
def test_refusals(rows, said):
    with pytest.raises(DataprepError, match=said):
        Collator(EOS_AS_PAD, max_tokens=40)(rows)


def test_the_sampler_and_the_collator_agree():
    lengths = [*np.random.default_rng(0).integers(1, 60, 300), 99]
    rows, seen = [[index] * length for index, length in enumerate(lengths)], []
    for rank in range(2):
        sampler = TokenBudgetSampler(lengths, max_tokens=100, rank=rank, world_size=2)
        batches = list(
            DataLoader(rows, batch_sampler=sampler, collate_fn=Collator(EOS_AS_PAD, max_tokens=100))
        )
        assert len(batches) == len(sampler)
        assert rank or batches[0]["input_ids"].shape == (1, 100) == (
            sampler.worst_batch.rows,
            sampler.worst_batch.length,
        )
        seen += [index for batch in batches for index in batch["input_ids"][:, 0].tolist()]
    assert sorted(seen) == list(range(len(rows)))
    first = list(sampler)
    sampler.set_epoch(1)
    assert list(sampler) != first
