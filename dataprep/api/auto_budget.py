"""`max_tokens="auto"`: the largest budget that the free memory of the GPU allows."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from transformers.trainer_utils import get_last_checkpoint

from dataprep.api import fitting
from dataprep.api.planner import Planner
from dataprep.errors import DataprepError, DataprepWarning
from dataprep.memory.estimate import gib
from dataprep.options import BatchOptions
from dataprep.store.files import fingerprint
from dataprep.training.checks import live_recipe
from dataprep.training.trainer import resuming


def choose(
    planner: Planner, model: Any, args: Any, options: BatchOptions
) -> tuple[int | None, str]:
    """The budget, and a fingerprint of all but the free memory that it was chosen for."""
    if args.device.type != "cuda":
        default = planner.plan(options).budget.max_tokens
        _say(f"found no GPU, so the budget is the default, {default:,} tokens.")
        return options.max_tokens, ""
    room = min(gather_object([_room(model, args.device)]))  # the same figure on every rank
    chosen = fitting.Model(*live_recipe.name_and_config(model))
    read = live_recipe.read_recipe(model, args, {"gpu": f"{room // 2**20}MiB"})
    recipe = fitting.resolve_recipe(read, chosen.name, read["world_size"])
    # Trainer changes a model's config, so its weights' shapes stand for it.
    shapes = [tuple(weight.shape) for weight in model.parameters()]
    setting = [vars(replace(recipe, gpu=None, accumulation=1)), shapes, vars(options)]
    purpose = fingerprint([*setting, planner.folder.manifest.identity])
    # Only rank 0 is sure to see the checkpoints.
    if budget := gather_object([_budget_of_last_checkpoint(args, purpose)])[0]:
        _say(f"keeps the {budget:,} tokens of the last checkpoint, so that it can resume.")
        return budget, purpose
    if not (budget := fitting.largest_budget(planner, chosen, recipe, options)):
        raise DataprepError(
            f"Not even the longest row fits the {gib(room)} that the GPU has free. "
            "print(dataprep.fit(data, model=model, args=args)) shows what would help."
        )
    _say(f"chose {budget:,} tokens, for the {gib(room)} that the GPU has free.")
    return budget, purpose


def _say(clause: str) -> None:
    message = f'max_tokens="auto" {clause}'
    warnings.warn(message, DataprepWarning, stacklevel=5)  # the caller of `Prepared`


def _room(model: Any, default: Any) -> int:
    """The memory that training can have on the model's fullest GPU. That includes what its weights
    and torch's cache hold already, and not what other tensors or processes do."""
    weights = [weight for weight in model.parameters() if weight.device.type == "cuda"]
    return min(
        torch.cuda.mem_get_info(gpu)[0]
        + torch.cuda.memory_reserved(gpu)
        - torch.cuda.memory_allocated(gpu)
        + sum(weight.nbytes for weight in weights if weight.device == gpu)
        for gpu in {weight.device for weight in weights} or {default}
    )


def _budget_of_last_checkpoint(args: Any, purpose: str) -> int | None:
    """Free memory differs from run to run, and another budget would make other steps."""
    folder = args.resume_from_checkpoint
    if not isinstance(folder, str) or not Path(folder).is_dir():
        folder = Path(args.output_dir).is_dir() and get_last_checkpoint(args.output_dir)
    saved = resuming.record_in(folder) if folder else {}
    return saved.get("max_tokens") if saved.get("budget_chosen_for") == purpose else None
