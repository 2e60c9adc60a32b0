"""Run a model on a few tokens, to learn how it behaves, and leave it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dataprep.support.loaded_model import unwrapped
from dataprep.training.checks.compatibility import uses_flash_attention
from dataprep.training.parallelism import is_sharded


def input_device(model: Any) -> Any:
    return unwrapped(model).get_input_embeddings().weight.device


def can_run(model: Any) -> bool:
    """Whether this process can run the model now, and alone."""
    device = input_device(model)
    needs_gpu = device.type == "cpu" and uses_flash_attention(model)
    return not (device.type == "meta" or needs_gpu or is_sharded(model))


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    # Flash attention takes only 16 bits. Trainer's mixed precision provides them, but not yet.
    needs_half = uses_flash_attention(model) and unwrapped(model).dtype == torch.float32
    try:
        model.eval()
        with torch.no_grad(), torch.autocast(input_device(model).type, enabled=needs_half):
            yield
    finally:
        for module, training in modes.items():
            module.training = training
