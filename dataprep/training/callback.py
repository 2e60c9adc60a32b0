"""The checks and the metric that need a running Trainer."""

from typing import Any

import torch
import transformers.trainer
from accelerate.utils import gather_object

from dataprep.errors import DataprepError
from dataprep.planning.steps import StepSchedule
from dataprep.training import leaks, resuming, weighing
from dataprep.training.batch_dataset import BatchDataset


def install() -> None:
    """Give every later Trainer the callback. As a keyword, it would clash with the user's own
    `callbacks=`."""
    if DataprepCallback not in transformers.trainer.DEFAULT_CALLBACKS:
        transformers.trainer.DEFAULT_CALLBACKS.append(DataprepCallback)


class DataprepCallback(transformers.TrainerCallback):
    """Does nothing in a trainer whose datasets didn't come from `trainer_kwargs`."""

    def __init__(self) -> None:
        # For each batch that this rank has evaluated, its summed loss and its trained tokens.
        self._evaluated: list[tuple[Any, Any]] = []
        self._dataloader: Any = None
        self._metric: dict[str, float] = {}

    def on_init_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if model is not None and weighing.tally_of(model):
            weighing.weigh_by_token(model)  # SFTTrainer may have wrapped it in PEFT

    def on_train_begin(
        self, args: Any, state: Any, control: Any, model: Any, train_dataloader: Any, **_: Any
    ) -> None:
        dataset = getattr(train_dataloader, "dataset", None)
        if not isinstance(dataset, BatchDataset):
            return
        feed, accumulation = dataset.feed, args.gradient_accumulation_steps
        order = feed.step_order
        if isinstance(feed.schedule, StepSchedule):
            needed = feed.schedule.fixed_accumulation(
                feed.options.seed, state.num_train_epochs, feed.accumulation, feed.worst_first
            )
            if not accumulation == needed == feed.accumulation:
                raise DataprepError(
                    "The accumulation or the number of epochs has changed since trainer_kwargs, "
                    "so a step would not have rows_per_step rows. Set both before the call."
                )
        else:
            order["accumulation"] = accumulation
        if feed.options.pack:
            leaks.check_packing(model, args)  # it has its adapters and its device by now
        # Trainer saves this with each checkpoint, in the form in which it restores callbacks.
        records, name = state.stateful_callbacks, type(self).__name__
        if state.global_step and name in records:
            resuming.check_same_steps(records[name]["attributes"]["step_order"], order)
        elif state.global_step:
            resuming.check_same_length(state, len(train_dataloader), accumulation)
        saved = {"max_tokens": feed.options.max_tokens, "budget_chosen_for": feed.budget_chosen_for}
        records[name] = {"args": {}, "attributes": {"step_order": order, **saved}}

    def on_prediction_step(
        self, args: Any, state: Any, control: Any, model: Any, eval_dataloader: Any, **_: Any
    ) -> None:
        if eval_dataloader is not self._dataloader:  # an earlier evaluation may have been stopped
            self._evaluated, self._dataloader = [], eval_dataloader
        tally = weighing.tally_of(model) if model is not None else None
        if tally and tally.latest and isinstance(eval_dataloader.dataset, BatchDataset):
            self._evaluated.append(tally.latest)
            tally.latest = None

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        self._metric = self._token_loss(args, logs)
        logs.update(self._metric)
        if state.log_history:
            state.log_history[-1].update(self._metric)

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: dict[str, Any], **_: Any
    ) -> None:
        metrics.update(self._metric)  # some trainers log a copy

    def on_predict(
        self, args: Any, state: Any, control: Any, metrics: dict[str, Any], **_: Any
    ) -> None:
        metrics.update(self._token_loss(args, metrics))

    def _token_loss(self, args: Any, metrics: dict[str, Any]) -> dict[str, float]:
        """The mean over the tokens of all ranks, if an evaluation has just ended."""
        evaluated, self._evaluated = self._evaluated, []
        prefixes = [name.removesuffix("runtime") for name in metrics if name.endswith("_runtime")]
        if not evaluated or not prefixes:
            return {}
        places = range(args.process_index, self._dataloader.dataset.total_dataset_length)
        batches = evaluated[: len(places[:: args.world_size])]  # without the repeated ones
        sums = [(float(loss), int(tokens)) for loss, tokens in batches if tokens]
        loss, tokens = torch.tensor(gather_object(sums), dtype=torch.float64).sum(dim=0)
        return {f"{prefixes[0]}token_loss": float(loss / tokens)}
