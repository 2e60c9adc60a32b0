"""Make a stock Trainer serve the plan."""

import warnings
from collections.abc import Mapping
from typing import Any

from dataprep.errors import DataprepWarning
from dataprep.memory.losses import LogitsLoss
from dataprep.planning.plan import BatchPlan
from dataprep.planning.steps import StepSchedule
from dataprep.training import arguments, callback, weighing
from dataprep.training.batch_dataset import BatchDataset, ItemCollator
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
    tally = weighing.weigh_by_token(model)
    keywords: dict[str, Any] = {
        "train_dataset": BatchDataset("train", train),
        "data_collator": ItemCollator({split: feed.maker for split, feed in feeds.items()}),
    }
    if "validation" in feeds:
        keywords["eval_dataset"] = BatchDataset("validation", feeds["validation"])
    if isinstance(loss := arguments.loss_of(model, args), LogitsLoss):
        keywords["compute_loss_func"] = weighing.LossFunction(loss, tally)
    return keywords
