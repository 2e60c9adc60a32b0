"""A Trainer callback that notices creeping memory, and names the batch that ran out of it."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from transformers import TrainerCallback

from dataprep.errors import DataprepWarning
from dataprep.planning.shapes import BatchShape
from dataprep.support.loaded_model import text_config
from dataprep.support.wording import counted
from dataprep.training.trainer.batch_dataset import BatchDataset

_RISES_TO_WARN = 3
_LEAST_RISE = 2**20
_ROWS_NAMED = 20


def _allocated() -> int:
    return int(torch.cuda.memory_allocated()) if torch.cuda.is_initialized() else 0


class MemoryWatch(TrainerCallback):
    """Add it with `trainer.add_callback(dataprep.MemoryWatch(trainer))`.

    Warns when the GPU memory left after a step keeps rising over steps that end in one shape. To an
    out-of-memory error it adds the batch's shape and, under `trainer_kwargs`, its rows.
    """

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._shapes: list[BatchShape] = []
        # Keyed by the shape of a step's last batch: the memory after such steps, while it rises.
        self._rising: dict[tuple[BatchShape, ...], list[int]] = {}
        self._has_warned = False
        # Trainer has no callback for errors, so `training_step` is wrapped.
        trainer.training_step = self._watched(trainer.training_step)

    def _watched(self, training_step: Callable[..., Any]) -> Callable[..., Any]:
        def watched(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            target = inputs["labels"].shape[1] if text_config(model).is_encoder_decoder else 0
            ids = inputs.get("input_ids")
            shape = BatchShape(0, 0) if ids is None else BatchShape(len(ids), ids.shape[1], target)
            self._shapes.append(shape)
            try:
                return training_step(model, inputs, *args, **kwargs)
            except torch.OutOfMemoryError as error:
                step = self._trainer.state.global_step + 1
                error.add_note(
                    f"dataprep: at step {step}, in a batch of {shape} = "
                    f"{shape.tokens:,} tokens{self._rows()}."
                )
                raise

        return watched

    def _rows(self) -> str:
        """A clause that names the rows of the current batch, if it is one of the plan's."""
        dataset, args = self._trainer.train_dataset, self._trainer.args
        if not isinstance(dataset, BatchDataset):
            return ""
        accumulation = args.gradient_accumulation_steps
        steps = -(-len(dataset) // (args.world_size * accumulation))
        position = self._trainer.state.global_step % steps * accumulation + len(self._shapes) - 1
        rows = dataset.batch(position * args.world_size + args.process_index).examples
        others = len(rows) - _ROWS_NAMED
        more = f" and {counted(others, 'other')}" if others > 0 else ""
        return f", with the rows {rows[:_ROWS_NAMED]}{more} (see dataprep show --row)"

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._shapes.clear()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Only the last batch can still be alive when a step ends.
        run, now = self._rising.setdefault(tuple(self._shapes[-1:]), []), _allocated()
        run[:] = [*run, now] if run and now >= run[-1] + _LEAST_RISE else [now]
        if len(run) > _RISES_TO_WARN and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"GPU memory rose by {(run[-1] - run[0]) / 2**20:,.0f} MiB over {len(run)} steps "
                f"that ended in a batch of {self._shapes[-1]}, so something keeps tensors alive. "
                "Look for losses or outputs that are stored without .item() or .detach().",
                DataprepWarning,
                stacklevel=1,
            )
