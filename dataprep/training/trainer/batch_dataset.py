"""The dataset and the collator that Trainer gets: each item of the dataset is one whole batch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import datasets
import pyarrow as pa

from dataprep.core.codes import IGNORED_LABEL
from dataprep.errors import DataprepError
from dataprep.planning.epoch import PlannedBatch
from dataprep.store.folder import PreparedFolder
from dataprep.training.generation.answer_ends import AnswerEnd
from dataprep.training.generation.saved_tokenizer import load_tokenizer
from dataprep.training.loader.feed import Feed
from dataprep.training.loader.padding import Batch


@dataclass(frozen=True)
class Run:
    """The settings of a `trainer_kwargs` call that the trainer needs beside the batches."""

    # Whether the user gave dataprep no seed, so that `args.seed` decides the order.
    follows_args_seed: bool
    # The user's own `gradient_accumulation_steps`.
    least_accumulation: int
    answer_ends: list[AnswerEnd]
    # Under max_tokens="auto", a fingerprint by which a resumed run knows to keep the budget.
    budget_chosen_for: str = ""
    # Until "auto" has chosen: takes the trainer, and gives the training feed and that fingerprint.
    choose_budget: Callable[[Any], tuple[Feed, str]] | None = None


class BatchDataset(datasets.Dataset):
    """Item i names the rows of batch i. A `datasets.Dataset`, since SFTTrainer takes no other."""

    def __init__(self, feed: Feed, run: Run | None = None) -> None:
        """`run` is None for evaluation."""
        batches = feed.batches_in(0)
        super().__init__(pa.table({"rows": pa.nulls(batches)}), fingerprint=feed.fingerprint)
        self.feed, self.run, self._epoch = feed, run, 0
        # accelerate drops predictions past this count, which come from repeated filler batches.
        self.total_dataset_length = batches - feed.schedule.repeated

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def batch(self, index: int) -> PlannedBatch:
        return self.feed.epoch(self._epoch)[index]

    def __getitem__(self, index: int) -> dict[str, Any]:
        # An item brings the reader of its own folder, since a trainer has only one collator.
        return {"maker": self.feed.maker, **self.batch(index)._asdict()}

    def __getitems__(self, indexes: list[int]) -> list[dict[str, Any]]:
        return [self[index] for index in indexes]

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def map(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise DataprepError(
            "These rows are tokenized and batched already. With SFTTrainer, give the same "
            "SFTConfig to trainer_kwargs and to the trainer; TrainingArguments won't do."
        )

    shuffle = filter = select = map


@dataclass(frozen=True)
class ItemCollator:
    """Makes the tensors for one item of any `BatchDataset`."""

    folder: PreparedFolder

    @cached_property
    def tokenizer(self) -> Any:
        """A trainer that has no `processing_class` saves this with the model."""
        return load_tokenizer(self.folder)

    def __call__(self, items: list[dict[str, Any]]) -> Batch:
        if len(items) != 1 or "rows" not in items[0]:
            raise DataprepError(
                f"The trainer asked for {len(items)} items at once, or for one that is not a batch "
                "of the plan, which would break the cap. Give the same args to trainer_kwargs and "
                "to the trainer, don't change them in between, and use its own datasets."
            )
        fields = dict(items[0])
        maker, planned = fields.pop("maker"), PlannedBatch(**fields)
        batch = maker[planned]
        if planned.is_filler:
            batch["labels"][:] = IGNORED_LABEL
        elif maker.padder.task.has_aligned_labels:
            # Nothing predicts a row's first token, but for some models Trainer would count it.
            batch["labels"][:, 0] = IGNORED_LABEL
        return batch
