"""Make a stock Trainer serve the plan."""

import warnings
from collections.abc import Mapping
from typing import Any

from dataprep.errors import DataprepWarning
from dataprep.planning.plan import BatchPlan
from dataprep.planning.steps import StepSchedule
from dataprep.training import arguments, callback, losses
from dataprep.training.batch_dataset import BatchDataset, ItemCollator
from dataprep.training.compatibility import text_config
from dataprep.training.feed import Feed


def accumulation_for(plan: BatchPlan, args: Any, worst_first: bool) -> int:
    """Trainer gives every step as many batches, so it needs as many as the run's hardest step."""
    asked = int(args.gradient_accumulation_steps)
    if not isinstance(plan.train, StepSchedule):
        return asked
    epochs = arguments.epochs_of(args, plan.train.steps)
    return plan.train.fixed_accumulation(plan.options.seed, epochs, asked, worst_first)


def trainer_keywords(model: Any, args: Any, feeds: Mapping[str, Feed]) -> dict[str, Any]:
    """Also changes `args` and hooks `model`, in place."""
    train = feeds["train"]
    arguments.check_arguments(model, args, "validation" in feeds, train.has_random_steps)
    if notes := arguments.adjust_arguments(args, train):
        warnings.warn(" ".join(notes), DataprepWarning, stacklevel=4)  # the caller of `Prepared`
    callback.install()
    tally = losses.weigh_by_token(model)
    keywords: dict[str, Any] = {
        "train_dataset": BatchDataset("train", train),
        "data_collator": ItemCollator({split: feed.maker for split, feed in feeds.items()}),
    }
    if "validation" in feeds:
        keywords["eval_dataset"] = BatchDataset("validation", feeds["validation"])
    # A loss function takes the labels from the model, which turns a fused loss off. Smoothing does
    # that anyway, and Trainer's own smoothing is weighted by token only in its newer releases.
    smoothing = args.label_smoothing_factor * (getattr(args, "loss_type", "nll") == "nll")
    if smoothing or (losses.has_plain_loss(model) and not arguments.is_for_sft(args)):
        shift = not text_config(model).is_encoder_decoder
        keywords["compute_loss_func"] = losses.TokenLoss(shift, smoothing, tally)
    return keywords
