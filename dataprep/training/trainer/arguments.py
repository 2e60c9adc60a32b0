"""Set a trainer's arguments so that it serves the plan."""

import math
import os
from dataclasses import fields
from enum import IntEnum
from typing import Any

import torch

from dataprep.errors import DataprepError
from dataprep.memory import losses
from dataprep.planning.epoch import Schedule
from dataprep.planning.shapes import ceil_div
from dataprep.support.aliases import Json
from dataprep.training.parallelism import (
    instead_of_data_parallel,
    is_model_parallel,
    shared_batches,
)

_PACK = "pass pack=True to trainer_kwargs"
_ORDER = "the plan orders the rows"
_SIZE = "the token budget sizes the batches"
# The value that each training argument must have, if the arguments class has it, and what to tell
# a user who chose another. None is for an argument whose purpose still holds.
_REQUIRED: dict[str, tuple[Any, str | None]] = {
    "per_device_eval_batch_size": (1, _SIZE),  # an item is a batch, so 8 would be 8 budgets
    "train_sampling_strategy": ("sequential", _ORDER),
    "remove_unused_columns": (False, None),
    "auto_find_batch_size": (False, 'pass max_tokens="auto" to trainer_kwargs'),
    "dataloader_drop_last": (False, "every row is trained"),
    "dataloader_in_order": (True, _ORDER),
    "dataloader_persistent_workers": (False, "they would repeat the first epoch's order"),
    "ignore_data_skip": (False, "a resumed run goes on where it stopped"),
    "average_tokens_across_devices": (True, "the loss is a mean over the tokens of all ranks"),
    "sortish_sampler": (False, _ORDER),
    "packing": (False, _PACK),
    "eval_packing": (False, "validation rows are never packed"),
    "padding_free": (False, _PACK),
    "max_length": (None, "build's --max-len cuts the rows"),
    "assistant_only_loss": (False, "build's --train-on chooses the trained tokens"),
    "completion_only_loss": (None, "build's --train-on chooses the trained tokens"),
}
_REQUIRED_OF_ACCELERATE: dict[str, tuple[Any, str | None]] = {
    "split_batches": (False, _SIZE),
    "dispatch_batches": (False, "each rank reads its own batches"),
}
_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}


class _Override(IntEnum):
    """A number that dataprep has put in the place of the user's, which it keeps as `asked`.

    The mark is on the value, and not on the arguments, so that any assignment removes the mark:
    even `args.per_device_train_batch_size = 1`, where dataprep had set 1 too. It is an enum because
    `TrainingArguments.to_dict` turns enums into plain values for the loggers.
    """

    asked: int
    __repr__ = int.__repr__

    def __deepcopy__(self, memo: Any) -> "_Override":
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickled as a plain number, so that training_args.bin loads without dataprep."""
        return int, (int(self),)


def asked(args: Any, name: str) -> int:
    """The user's own value of a whole-number argument."""
    value = getattr(args, name)
    return value.asked if isinstance(value, _Override) else int(value)


def override(args: Any, name: str, value: int) -> None:
    make_enum: Any = _Override  # called with a name and members, an enum makes a subclass
    [marked] = make_enum("Override", {name: value})
    marked.asked = asked(args, name)
    setattr(args, name, marked)


def is_overridden(args: Any, name: str) -> bool:
    return isinstance(getattr(args, name), _Override)


def is_for_sft(args: Any) -> bool:
    return hasattr(args, "dataset_kwargs")


def has_reference(args: Any) -> bool:
    """As DPO and KTO have."""
    return hasattr(args, "precompute_ref_log_probs")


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
    """None without mixed precision. `accelerate launch --mixed_precision` asks for it too."""
    if args is None:
        return None
    for name, dtype in _AUTOCAST.items():
        if getattr(args, name):
            return dtype
    return _AUTOCAST.get(os.environ.get("ACCELERATE_MIXED_PRECISION", ""))


def label_smoothing(args: Any) -> float:
    is_heeded = getattr(args, "loss_type", "nll") == "nll"  # trl's other losses ignore it
    return float(getattr(args, "label_smoothing_factor", 0)) * is_heeded


def loss_of(model: Any, args: Any) -> losses.Loss:
    """The loss that the trainer of these arguments will compute. `args` may be None."""
    if is_for_sft(args) and not label_smoothing(args):
        return losses.trl_tiled_loss() or losses.OwnLoss(shift=True)
    return losses.trainers_loss(model, label_smoothing(args))


def asked_accumulation(args: Any) -> int:
    """The user's own, even after `trainer_kwargs` has raised it."""
    of_accelerate = args.accelerator_config.gradient_accumulation_kwargs or {}
    return int(of_accelerate.get("num_steps") or asked(args, "gradient_accumulation_steps"))


def rows_on_a_rank(args: Any, accumulation: int | None = None) -> int:
    """The rows that a stock Trainer would give each rank in an optimizer step."""
    batch_size = asked(args, "per_device_train_batch_size")
    return batch_size * (accumulation or asked_accumulation(args))


def steps_of(args: Any, steps_per_epoch: int) -> int:
    """The run's optimizer steps, as Trainer counts them."""
    if args.max_steps > 0:
        return int(args.max_steps)
    return math.ceil(float(args.num_train_epochs) * steps_per_epoch)


def accumulation_for(
    schedule: Schedule, args: Any, seed: int, least: int, worst_first: bool
) -> int:
    """Trainer gives every step as many batches, so it needs as many as the run's hardest step."""
    epochs = ceil_div(steps_of(args, schedule.steps), schedule.steps)
    return schedule.fixed_accumulation(seed, epochs, least, worst_first)


def check_arguments(model: Any, args: Any, has_validation: bool, has_random_steps: bool) -> None:
    if args.n_gpu > 1 and not is_model_parallel(model, args.device):
        raise DataprepError(
            f"Without a launcher, Trainer would spread {args.n_gpu} batches at once over the GPUs. "
            + instead_of_data_parallel(args.n_gpu)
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
            f"Under {kinds[0]}, ranks share their batches, so a step would not have the rows that "
            'you asked for. Pass rows_per_step="fill" to trainer_kwargs, and the budget sets the '
            "steps."
        )


def adjust_arguments(args: Any, accumulation: int) -> list[str]:
    """Change, in place, the arguments that would break the cap or the order. Returns a sentence for
    each change that overrules a choice of the user's."""
    if "num_steps" in (args.accelerator_config.gradient_accumulation_kwargs or {}):
        # Trainer would put this number in the place of the accumulation that is set below.
        settings = args.accelerator_config.gradient_accumulation_kwargs
        args.gradient_accumulation_steps = settings.pop("num_steps")
    override(args, "per_device_train_batch_size", 1)
    set_accumulation(args, accumulation)
    if is_for_sft(args):
        args.dataset_kwargs = {**(args.dataset_kwargs or {}), "skip_prepare_dataset": True}
    return _require(args, _REQUIRED) + _require(args.accelerator_config, _REQUIRED_OF_ACCELERATE)


def _require(owner: Any, required: dict[str, tuple[Any, str | None]]) -> list[str]:
    defaults, overruled = {field.name: field.default for field in fields(owner)}, []
    for name, (value, reason) in required.items():
        if (old := getattr(owner, name, value)) == value:
            continue
        setattr(owner, name, value)
        if reason and old != defaults.get(name):
            overruled.append(f"{name}={old!r} has no effect: {reason}.")
    return overruled


def set_accumulation(args: Any, accumulation: int) -> None:
    override(args, "gradient_accumulation_steps", accumulation)
    if deepspeed := getattr(args, "hf_deepspeed_config", None):
        # TrainingArguments filled these in when it was made, from the values that have now changed.
        deepspeed.config.update(
            train_micro_batch_size_per_gpu=1,
            gradient_accumulation_steps=accumulation,
            train_batch_size=accumulation * args.world_size,
        )
