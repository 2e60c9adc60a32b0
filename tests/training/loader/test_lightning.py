import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import dataprep
from tests import tiny
from tests.training.oracle import BUDGET, examples_of

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Module(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.model, self.make_loader, self.seen = tiny.model("qwen2"), make_loader, []

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch, index):
        self.seen.append(examples_of(batch))
        return self.model(**batch).loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(make_loader, checkpoint=None, **options):
    module = Module(make_loader)
    options = {"max_epochs": 3, "enable_checkpointing": "callbacks" in options, **options}
    lightning.Trainer(accelerator="cpu", **QUIET, **options).fit(module, ckpt_path=checkpoint)
    return module.seen


@pytest.mark.parametrize("rows_per_step", [None, 5])
def test_each_epoch_has_its_own_batches(rows_per_step, prepared):
    def make_loader():
        return prepared("qwen2").loader(max_tokens=2 * BUDGET, rows_per_step=rows_per_step)

    loader = make_loader()
    epochs = [[examples_of(batch) for batch in loader] for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    assert fit(make_loader) == [batch for epoch in epochs for batch in epoch]
    assert fit(make_loader, limit_train_batches=2) == [b for epoch in epochs for b in epoch[:2]]


def test_a_checkpoint_resumes_within_an_epoch_and_at_its_end(prepared):
    def make_loader():
        return prepared("qwen2").loader(max_tokens=2 * BUDGET)

    keeping = {"save_top_k": -1, "filename": "{step}"}
    savers = [ModelCheckpoint("steps", every_n_train_steps=1, **keeping)]
    savers.append(ModelCheckpoint("epochs", **keeping))
    whole, length = fit(make_loader, callbacks=savers), len(make_loader())
    for folder, step in (("steps", length + 2), ("steps", length), ("epochs", length)):
        assert fit(make_loader, f"{folder}/step={step}.ckpt") == whole[step:]


def test_the_sampler_follows_the_epochs(prepared):
    data = prepared("qwen2")
    rows = data.dataset().to_list()

    def make_loader():
        lengths = [len(row["input_ids"]) for row in rows]
        sampler = dataprep.TokenBudgetSampler(lengths, max_tokens=2 * BUDGET)
        return torch.utils.data.DataLoader(rows, batch_sampler=sampler, collate_fn=data.collator())

    loader, expected = make_loader(), []
    for epoch in range(3):
        loader.batch_sampler.set_epoch(epoch)
        expected += map(examples_of, loader)
    assert fit(make_loader) == expected
