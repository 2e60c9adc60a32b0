"""Wrap the public methods of a trainer whose datasets came from `trainer_kwargs`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from transformers.trainer_utils import get_last_checkpoint

from dataprep.training.generation import stop_tokens
from dataprep.training.trainer import arguments, evaluation, overrides, resuming, saying, weighing
from dataprep.training.trainer.batch_dataset import BatchDataset, ItemCollator
from dataprep.training.trainer.patching import wrap

_ATTRIBUTE = "dataprep_attachment"


def attach(trainer: Any) -> None:
    """Once for each trainer, and only if it serves dataprep's batches."""
    is_ours = isinstance(trainer.data_collator, ItemCollator)
    is_ours = is_ours or isinstance(trainer.train_dataset, BatchDataset)
    if is_ours and not hasattr(trainer, _ATTRIBUTE):
        setattr(trainer, _ATTRIBUTE, _Attachment(trainer))


def choose_budget(trainer: Any) -> None:
    """Under max_tokens="auto". Only the trainer shows the model that will train, since
    `peft_config` and `model_init` make it after `trainer_kwargs` has run."""
    dataset, evaluated = trainer.train_dataset, trainer.eval_dataset
    if not isinstance(dataset, BatchDataset) or not dataset.run or not dataset.run.choose_budget:
        return
    feed, purpose = dataset.run.choose_budget(trainer)
    run = replace(dataset.run, choose_budget=None, budget_chosen_for=purpose)
    trainer.train_dataset, feeds = BatchDataset(feed, run), [feed]
    arguments.set_accumulation(trainer.args, feed.accumulation)
    if isinstance(evaluated, BatchDataset) and evaluated.feed.options == dataset.feed.options:
        feeds.append(evaluated.feed.evaluating_under(feed.schedule.shapes.worst.tokens))
        trainer.eval_dataset = BatchDataset(feeds[-1])
    saying.say(saying.describe_run(trainer.args, *feeds))


class _Attachment:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        # The folder that the current call of `train` resumes from.
        self._checkpoint: str | None = None
        wrap(trainer, "train", self._train)
        wrap(trainer, "get_train_dataloader", self._get_train_dataloader)
        wrap(trainer, "evaluation_loop", partial(evaluation.evaluation_loop, trainer))
        wrap(trainer, "save_model", self._save_model)
        weighing.StepWeigher(trainer)

    def _train(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        checkpoint = args[0] if args else keywords.get("resume_from_checkpoint")
        if checkpoint is True:
            folder = self._trainer.args.output_dir
            checkpoint = get_last_checkpoint(folder) if Path(folder).is_dir() else None
        self._checkpoint = checkpoint or None
        try:
            return method(*args, **keywords)
        finally:
            self._checkpoint = None

    def _get_train_dataloader(self, method: Callable[[], Any]) -> Any:
        """Settle the seed and the accumulation, just before Trainer counts its steps. Since
        `trainer_kwargs`, the epochs may have changed, or another call may have set `args`."""
        trainer, args = self._trainer, self._trainer.args
        choose_budget(trainer)
        dataset = trainer.train_dataset
        if isinstance(dataset, BatchDataset) and dataset.run is not None:
            feed, run = dataset.feed, dataset.run
            seed = args.seed if run.follows_args_seed else feed.options.shuffle_seed
            if run.follows_args_seed and self._checkpoint:
                seed = resuming.seed_to_resume(resuming.record_in(self._checkpoint), args.seed)
            accumulation = arguments.accumulation_for(
                feed.schedule, args, seed, run.least_accumulation, feed.worst_first
            )
            if (seed, accumulation) != (feed.options.shuffle_seed, feed.accumulation):
                trainer.train_dataset = BatchDataset(feed.reordered(seed, accumulation), run)
            if overrides.is_overridden(args, "gradient_accumulation_steps"):
                arguments.set_accumulation(args, accumulation)
        return method()

    def _save_model(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        result, trainer = method(*args, **keywords), self._trainer
        folder = args[0] if args else keywords.get("output_dir")
        if trainer.args.should_save:
            stop_tokens.save_beside_adapter(
                trainer.model, folder or trainer.args.output_dir, "_internal_call" in keywords
            )
        return result
