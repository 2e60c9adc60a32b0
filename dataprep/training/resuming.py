"""Refuse to resume a Trainer checkpoint whose steps had other rows than this run's."""

import math
from typing import Any

from dataprep.core.aliases import Json
from dataprep.errors import DataprepError

_NAMES = {"accumulation": "gradient_accumulation_steps", "order_version": "dataprep's order"}


def check_same_steps(saved: Json, current: Json) -> None:
    """Both are a `Feed.step_order`."""
    differences = [
        "the folder's training rows have changed"
        if name == "rows"
        else f"{_NAMES.get(name, name)} was {saved[name]} and is {value}"
        for name, value in current.items()
        if saved.get(name, value) != value
    ]
    if differences:
        _refuse(", and ".join(differences))


def check_same_length(state: Any, batches: int, accumulation: int) -> None:
    """For a checkpoint with no record of its plan. Its place in the epoch still shows how many
    batches an epoch had on a rank."""
    epochs, steps = divmod(state.global_step, math.ceil(batches / accumulation))
    if not math.isclose(state.epoch, epochs + steps * accumulation / batches):
        _refuse("its epochs had another number of steps")


def _refuse(difference: str) -> None:
    raise DataprepError(
        f"Resuming this checkpoint would skip and repeat rows: {difference}. Use the same folder "
        "and options as before, or start a new run from the checkpoint's weights."
    )
