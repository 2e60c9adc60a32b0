"""What training should compute, worked out the plain way."""

import torch

BUDGET = 256


def examples_of(batch):
    """The ids of each example in a padded batch."""
    rows = zip(batch["input_ids"], batch["attention_mask"], strict=True)
    return [tuple(ids[mask.bool()].tolist()) for ids, mask in rows]


def cost(batch, is_seq2seq):
    """Trainer takes the labels away from a model that has a loss function."""
    targets = batch.get("decoder_input_ids") if batch.get("labels") is None else batch["labels"]
    return batch["input_ids"].numel() + (targets.numel() if is_seq2seq else 0)


def gradient(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def one_big_batch_gradient(model, data, examples):
    """Of the mean loss over all the tokens of these examples together."""
    by_ids = {tuple(row["input_ids"]): row for row in data.dataset()}
    model.zero_grad()
    model(**data.collator()([by_ids[ids] for ids in examples])).loss.backward()
    return gradient(model)


def assert_same_gradient(got, expected):
    assert expected.norm() > 1e-3
    assert (got - expected).abs().max() <= 1e-5
    assert (got - expected).norm() <= 1e-5 * expected.norm()
