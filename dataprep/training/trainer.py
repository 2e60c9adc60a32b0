"""Make a stock Trainer serve the plan: each item of its dataset is one whole batch."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import datasets
import pyarrow as pa
import torch.nn.functional as functional

from dataprep.core.codes import IGNORED_LABEL
from dataprep.errors import DataprepError, DataprepWarning
from dataprep.training.compatibility import unwrapped
from dataprep.training.feed import BatchMaker, Feed
from dataprep.training.padding import Batch

# The value that each training argument must have, if the arguments class has it.
_REQUIRED: dict[str, Any] = {
    "per_device_train_batch_size": 1,  # an item is a batch, so 8 would be 8 budgets
    "per_device_eval_batch_size": 1,
    "train_sampling_strategy": "sequential",  # the plan has shuffled, with the worst batch first
    "remove_unused_columns": False,
    "auto_find_batch_size": False,
    "dataloader_drop_last": False,
    "dataloader_in_order": True,
    "dataloader_persistent_workers": False,  # `set_epoch` doesn't reach persistent workers
    "ignore_data_skip": False,
    "average_tokens_across_devices": True,
    "sortish_sampler": False,
    "packing": False,
    "eval_packing": None,
    "padding_free": False,
    "max_length": None,
    "assistant_only_loss": False,  # the labels are masked already
}
_REQUIRED_OF_ACCELERATE = {"split_batches": False, "dispatch_batches": None}


class BatchDataset(datasets.Dataset):
    """Item i names the rows of batch i. A `datasets.Dataset`, since SFTTrainer takes no other."""

    def __init__(self, split: str, feed: Feed) -> None:
        table = pa.table({"rows": pa.nulls(len(feed.schedule))})
        super().__init__(table, fingerprint=feed.fingerprint)
        self._split_name, self._feed, self._epoch = split, feed, 0
        # accelerate drops predictions past this count. They come from batches repeated as filler.
        self.total_dataset_length = len(feed.schedule) - feed.schedule.repeated

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"split": self._split_name, "rows": self._feed.epoch(self._epoch)[index]}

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
    """Makes the tensors for one item of a `BatchDataset`."""

    makers: Mapping[str, BatchMaker]

    def __call__(self, items: list[dict[str, Any]]) -> Batch:
        if len(items) != 1 or "rows" not in items[0]:
            raise DataprepError(
                f"The trainer asked for {len(items)} items at once, or for one that is not a batch "
                "of the plan, which would break the cap. Give the same args to trainer_kwargs and "
                "to the trainer, don't change them in between, and use its own datasets."
            )
        return self.makers[items[0]["split"]][items[0]["rows"]]


@dataclass(frozen=True)
class TokenLoss:
    """The sum over a batch's tokens, divided by the tokens of the whole optimizer step."""

    shift: bool
    label_smoothing: float

    def __call__(self, outputs: Any, labels: Any, num_items_in_batch: Any = None) -> Any:
        logits = outputs["logits"]
        if self.shift:
            labels = functional.pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)
        loss = functional.cross_entropy(
            logits.flatten(0, 1).float(),
            labels.flatten().to(logits.device),
            reduction="mean" if num_items_in_batch is None else "sum",
            label_smoothing=self.label_smoothing,
        )
        return loss if num_items_in_batch is None else loss / num_items_in_batch


def _weighs_by_token(model: Any) -> bool:
    """Whether the model's own loss heeds `num_items_in_batch`. T5 and mBART take and ignore it."""
    forward = inspect.unwrap(type(model).forward)
    takes_keywords = bool(forward.__code__.co_flags & inspect.CO_VARKEYWORDS)
    return (
        not model.config.is_encoder_decoder
        and getattr(model, "accepts_loss_kwargs", takes_keywords)
        and "loss_function" in forward.__code__.co_names
    )


def adjust_arguments(args: Any, has_validation: bool) -> None:
    """Change, in place, the arguments that would break the cap or the order, and warn of it."""
    if args.n_gpu > 1:
        raise DataprepError(
            f"Without a launcher, Trainer would spread {args.n_gpu} batches at once over the GPUs. "
            f"Start with torchrun --nproc-per-node {args.n_gpu}, or set CUDA_VISIBLE_DEVICES=0."
        )
    if not hasattr(args, "train_sampling_strategy"):
        raise DataprepError("trainer_kwargs needs transformers 5's TrainingArguments. Upgrade it.")
    if args.eval_strategy != "no" and not has_validation:
        raise DataprepError(
            "eval_strategy is set, but the folder has no validation split. Build with --val-size."
        )
    required = dict(_REQUIRED)
    if hasattr(args, "dataset_kwargs"):
        required["dataset_kwargs"] = {**(args.dataset_kwargs or {}), "skip_prepare_dataset": True}
    changes = []
    for owner, values in ((args, required), (args.accelerator_config, _REQUIRED_OF_ACCELERATE)):
        for name, value in values.items():
            if (old := getattr(owner, name, value)) != value:
                setattr(owner, name, value)
                changes.append(f"{name}={value!r} (was {old!r})")
    if changes:
        message = f"So that the token budget and the order hold, dataprep set {', '.join(changes)}."
        warnings.warn(message, DataprepWarning, stacklevel=4)  # the caller of `Prepared`


def trainer_arguments(model: Any, args: Any, feeds: Mapping[str, Feed]) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "train_dataset": BatchDataset("train", feeds["train"]),
        "data_collator": ItemCollator({split: feed.maker for split, feed in feeds.items()}),
    }
    if "validation" in feeds:
        arguments["eval_dataset"] = BatchDataset("validation", feeds["validation"])
    # SFTTrainer weighs by token itself, and a loss function would make it hold all the logits.
    inner, is_sft = unwrapped(model), hasattr(args, "dataset_kwargs")
    if not is_sft and not _weighs_by_token(inner):
        shift = not inner.config.is_encoder_decoder
        arguments["compute_loss_func"] = TokenLoss(shift, args.label_smoothing_factor)
    return arguments
