"""Make a stock Trainer serve the plan."""

import warnings
from collections.abc import Mapping
from typing import Any

from dataprep.errors import DataprepWarning
from dataprep.memory.losses import LogitsLoss
from dataprep.store.folder import PreparedFolder
from dataprep.training.generation import stop_tokens
from dataprep.training.loader.feed import Feed
from dataprep.training.trainer import arguments, callback, saying, weighing
from dataprep.training.trainer.batch_dataset import BatchDataset, ItemCollator, Run


def trainer_keywords(
    model: Any, args: Any, folder: PreparedFolder, feeds: Mapping[str, Feed], run: Run
) -> dict[str, Any]:
    """Also changes `args` and the model's stop tokens, in place."""
    train = feeds["train"]
    arguments.check_arguments(model, args, "validation" in feeds, train.has_random_steps)
    stop_tokens.teach(model, run.answer_ends, args)
    if overruled := arguments.adjust_arguments(args, train.accumulation):
        warnings.warn(" ".join(overruled), DataprepWarning, stacklevel=4)  # the user's line
    if run.choose_budget is None:
        saying.say(saying.describe_run(args, *feeds.values()))
    callback.install()
    keywords: dict[str, Any] = {
        "train_dataset": BatchDataset(train, run),
        "data_collator": ItemCollator(folder),
    }
    if "validation" in feeds:
        keywords["eval_dataset"] = BatchDataset(feeds["validation"])
    if isinstance(loss := arguments.loss_of(model, args), LogitsLoss):
        keywords["compute_loss_func"] = weighing.LossFunction(loss)
    return keywords
