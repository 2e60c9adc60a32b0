"""Set a trainer's arguments so that it serves the plan."""

from typing import Any

import torch

from dataprep.core.aliases import Json
from dataprep.core.wording import counted
from dataprep.errors import DataprepError
from dataprep.memory import losses
from dataprep.planning.shapes import ceil_div
from dataprep.training.feed import Feed
from dataprep.training.parallelism import is_model_parallel, shared_batches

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
_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}


def is_for_sft(args: Any) -> bool:
    return hasattr(args, "dataset_kwargs")


def checkpoints(args: Any) -> bool:
    """transformers is renaming this argument."""
    return any(getattr(args, f"{name}_checkpointing", False) for name in ("gradient", "activation"))


def checkpointing_settings(args: Any) -> tuple[Json, Json]:
    """The keywords for torch's `checkpoint`, and those that say which layers go where."""
    given = (getattr(args, f"{n}_checkpointing_kwargs", None) for n in ("activation", "gradient"))
    of_torch = dict(next(filter(None, given), {}))
    of_layers = {key: of_torch.pop(key) for key in ("every_n_layers", "offload") if key in of_torch}
    return of_torch, of_layers


def autocast_dtype(args: Any) -> Any:
    """None without mixed precision."""
    chosen = (dtype for name, dtype in _AUTOCAST.items() if getattr(args, name, False))
    return next(chosen, None)


def optimizer_of(args: Any) -> str | None:
    """The optimizer as `fit` names it, or None for one that `fit` doesn't know."""
    optim = getattr(args, "optim", "adamw_torch_fused")
    name = str(getattr(optim, "value", optim))
    if name == "adafactor":
        return name
    if "adamw" not in name or "4bit" in name:
        return None
    if name == "adamw_torch":
        return "adamw-foreach"
    return "paged-" * ("paged" in name) + "adamw" + "-8bit" * ("8bit" in name)


def label_smoothing(args: Any) -> float:
    is_heeded = getattr(args, "loss_type", "nll") == "nll"  # trl's other losses ignore it
    return float(getattr(args, "label_smoothing_factor", 0)) * is_heeded


def loss_of(model: Any, args: Any) -> losses.Loss:
    """The loss that the trainer of these arguments will compute. `args` may be None."""
    if is_for_sft(args) and not label_smoothing(args):
        return losses.trl_tiled_loss() or losses.OwnLoss(shift=True)
    return losses.trainers_loss(model, label_smoothing(args))


def epochs_of(args: Any, steps_per_epoch: int) -> int:
    """How many epochs the run begins."""
    if args.max_steps > 0:
        return int(ceil_div(args.max_steps, steps_per_epoch))
    return int(ceil_div(args.num_train_epochs, 1))


def check_arguments(model: Any, args: Any, has_validation: bool, has_random_steps: bool) -> None:
    if args.n_gpu > 1 and not is_model_parallel(model, args.device):
        raise DataprepError(
            f"Without a launcher, Trainer would spread {args.n_gpu} batches at once over the GPUs. "
            f"Start with torchrun --nproc-per-node {args.n_gpu}, split the model with "
            'device_map="auto", or set CUDA_VISIBLE_DEVICES=0.'
        )
    if not hasattr(args, "train_sampling_strategy"):
        raise DataprepError("trainer_kwargs needs transformers 5's TrainingArguments. Upgrade it.")
    if args.eval_strategy != "no" and not has_validation:
        raise DataprepError(
            "eval_strategy is set, but the folder has no validation split. Build with --val-size, "
            "or pass eval_data."
        )
    if has_random_steps and (kinds := shared_batches(model, args)):
        raise DataprepError(
            f"Under {kinds[0]}, ranks share their batches, so a step would not have "
            "rows_per_step rows. Leave out rows_per_step."
        )


def adjust_arguments(args: Any, feed: Feed) -> list[str]:
    """Change, in place, the arguments that would break the cap or the order. Returns sentences
    that say what has changed."""
    required = {**_REQUIRED, "gradient_accumulation_steps": feed.accumulation}
    if is_for_sft(args):
        required["dataset_kwargs"] = {**(args.dataset_kwargs or {}), "skip_prepare_dataset": True}
    notes, changes = [] if feed.has_random_steps else _step_counts(args, feed), []
    for owner, values in ((args, required), (args.accelerator_config, _REQUIRED_OF_ACCELERATE)):
        for name, value in values.items():
            if (old := getattr(owner, name, value)) != value:
                setattr(owner, name, value)
                changes.append(f"{name}={value!r} (was {old!r})")
    if deepspeed := getattr(args, "hf_deepspeed_config", None):
        # TrainingArguments filled these in when it was made, from the values that have now changed.
        deepspeed.config.update(
            train_micro_batch_size_per_gpu=1,
            gradient_accumulation_steps=feed.accumulation,
            train_batch_size=feed.accumulation * args.world_size,
        )
    said = f"So that the token budget and the order hold, dataprep set {', '.join(changes)}."
    return [said] * bool(changes) + notes


def _step_counts(args: Any, feed: Feed) -> list[str]:
    """A sentence on how the budget changes the run's length, if it does."""
    rows = args.per_device_train_batch_size * feed.accumulation * args.world_size
    ours = ceil_div(feed.schedule.steps, feed.accumulation)
    theirs = ceil_div(feed.schedule.examples, rows)
    if ours == theirs:
        return []
    if args.max_steps > 0:
        subject = "An epoch"
    else:
        subject = "The run"
        ours, theirs = (int(ceil_div(args.num_train_epochs * n, 1)) for n in (ours, theirs))
    return [
        f"{subject} has {counted(ours, 'optimizer step')}, where your batch size makes "
        f"{theirs:,}. Pass rows_per_step={rows} to keep those steps under any budget."
    ]
