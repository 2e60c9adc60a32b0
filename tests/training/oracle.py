"""What training should compute, worked out the plain way."""

import numpy as np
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
    return torch.cat(
        [(p * 0 if p.grad is None else p.grad).detach().flatten() for p in model.parameters()]
    )


def weights(model):
    return torch.cat([p.detach().flatten() for p in model.parameters()])


def mean_loss(model, data, rows, split="train", smoothing=0.0):
    """Over all the tokens of these rows together. It trusts no model's own loss."""
    batch = data.collator(model=model)(list(data.dataset(split).select(rows)))
    labels = batch.pop("labels")
    logits = model(**batch).logits
    if not model.config.is_encoder_decoder:
        logits, labels = logits[:, :-1], labels[:, 1:]
    return torch.nn.functional.cross_entropy(logits.mT, labels, label_smoothing=smoothing)


def one_big_batch_gradient(model, data, examples, smoothing=0.0):
    """`examples` are indexes of rows, or their ids."""
    by_ids = {tuple(ids): row for row, ids in enumerate(data.dataset()["input_ids"])}
    model.zero_grad()
    rows = [by_ids.get(example, example) for example in examples]
    mean_loss(model, data, rows, smoothing=smoothing).backward()
    return gradient(model)


def weights_after_random_batches(model, data, size, epochs, learning_rate):
    """Under plain SGD, with a rate that falls linearly to zero."""
    rows = len(data.dataset())
    orders = (np.random.default_rng([0, epoch]).permutation(rows) for epoch in range(epochs))
    batches = [order[at : at + size] for order in orders for at in range(0, rows, size)]
    for step, batch in enumerate(batches):
        model.zero_grad()
        mean_loss(model, data, batch).backward()
        torch.optim.SGD(model.parameters(), learning_rate * (1 - step / len(batches))).step()
    return weights(model)


def assert_same_gradient(got, expected):
    assert expected.norm() > 1e-3
    assert (got - expected).abs().max() <= 1e-5
    assert (got - expected).norm() <= 1e-5 * expected.norm()


def assert_same_training(got, expected, start):
    assert (expected - start).norm() > 0.1
    assert (got - expected).norm() <= 1e-4 * (expected - start).norm()
