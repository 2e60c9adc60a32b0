"""Meet each Trainer when it is made, and check it when it starts to train."""

import inspect
from typing import Any

import transformers.trainer

from dataprep.errors import DataprepError
from dataprep.training.checks import leaks
from dataprep.training.generation import stop_tokens
from dataprep.training.trainer import attachment, resuming
from dataprep.training.trainer.batch_dataset import BatchDataset


def install() -> None:
    """Give every later Trainer the callback. As a keyword, it would clash with the user's own
    `callbacks=`."""
    if DataprepCallback not in transformers.trainer.DEFAULT_CALLBACKS:
        transformers.trainer.DEFAULT_CALLBACKS.append(DataprepCallback)


def _calling_trainer(state: Any) -> Any:
    """transformers tells a callback everything but its trainer, which is a few calls up."""
    frame = inspect.currentframe()
    while frame is not None:
        owner = frame.f_locals.get("self")
        if isinstance(owner, transformers.Trainer) and owner.state is state:
            return owner
        frame = frame.f_back
    return None


class DataprepCallback(transformers.TrainerCallback):
    """Does nothing in a trainer whose datasets didn't come from `trainer_kwargs`."""

    def on_init_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if trainer := _calling_trainer(state):
            attachment.attach(trainer)
            attachment.choose_budget(trainer)

    def on_train_begin(
        self, args: Any, state: Any, control: Any, model: Any, train_dataloader: Any, **_: Any
    ) -> None:
        dataset = getattr(train_dataloader, "dataset", None)
        if not isinstance(dataset, BatchDataset) or dataset.run is None:
            return
        if trainer := _calling_trainer(state):  # it may have got its datasets after it was made
            attachment.attach(trainer)
        feed, accumulation = dataset.feed, int(args.gradient_accumulation_steps)
        order = feed.step_order
        if not feed.has_random_steps:
            order["accumulation"] = accumulation
        elif not feed.keeps_its_steps(accumulation, state.num_train_epochs):
            raise DataprepError(
                "The accumulation or the number of epochs has changed since trainer_kwargs, so a "
                "step would not have the rows that you asked for. Call trainer_kwargs again, and "
                "give its keywords to a new trainer."
            )
        # Trainer saves this with each checkpoint, in the form in which it restores callbacks.
        records = state.stateful_callbacks
        if state.global_step and resuming.RECORD in records:
            resuming.check_same_steps(records[resuming.RECORD]["attributes"]["step_order"], order)
        elif state.global_step:
            batches = len(train_dataloader)
            resuming.check_unrecorded(state, batches, accumulation, feed.has_random_steps)
        attributes = {
            "step_order": order,
            "args_seed": args.seed,
            "max_tokens": feed.options.max_tokens,
            "budget_chosen_for": dataset.run.budget_chosen_for,
        }
        records[resuming.RECORD] = {"args": {}, "attributes": attributes}
        # By now the model has its adapters and its device, even under `model_init`.
        if feed.options.pack:
            leaks.check_packing(model, args)
        stop_tokens.teach(model, dataset.run.answer_ends, args)
