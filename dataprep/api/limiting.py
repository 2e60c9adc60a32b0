"""`dataprep.limit`: a token budget for a trainer that exists."""

from functools import partial
from typing import Any, Literal

from dataprep.errors import UsageError
from dataprep.options.checking import checked
from dataprep.training.extras import require_torch

MaxTokens = int | Literal["auto"] | None


@checked
def limit(trainer: Any, max_tokens: MaxTokens = None) -> Any:
    """Keep every batch of a trainer under a token budget, and change nothing else about its run.

        trainer = DPOTrainer(model, args=args, train_dataset=pairs)
        dataprep.limit(trainer, max_tokens=4096)
        trainer.train()

    Each step's rows lose their padding, and go through the model in pieces of like length. The
    weights, logs and checkpoints are those of the run without this call.

    Args:
        trainer: A transformers `Trainer`, or trl's `SFTTrainer`, `DPOTrainer`, `RewardTrainer` or
            `KTOTrainer`, or a subclass. It may also be such a class, as in
            `limit(DPOTrainer, 4096)(model, ...)`, which caps the pass that the constructor makes
            under `precompute_ref_log_probs` too.
        max_tokens: The most tokens in a batch, with its padding. A pair counts with both of its
            sequences. "auto" is the largest budget that the GPU has room for, and the default on a
            GPU. Without one, the default is the cost of the longest row.

    Returns:
        The trainer. For a class, a function that takes its arguments and makes the trainer.
    """
    if isinstance(max_tokens, int) and max_tokens < 1:
        raise UsageError(f'max_tokens is {max_tokens}. Give a number from 1 up, or "auto".')
    require_torch()
    from transformers import Trainer

    from dataprep.training.trainer.saying import say

    if isinstance(trainer, type) and issubclass(trainer, Trainer):
        return partial(_construct, trainer, max_tokens)
    if not isinstance(trainer, Trainer):
        raise UsageError(
            f"trainer is a {type(trainer).__name__}. Give a transformers Trainer, or one of trl's. "
            "For a loop of your own, use dataprep.TokenBudgetSampler."
        )
    _attach(trainer, max_tokens)
    if getattr(trainer.args, "precompute_ref_log_probs", False):
        name = type(trainer).__name__
        say(
            f"{name}'s constructor has computed the reference log-probabilities already, with no "
            f"cap. To cap that pass too, make the trainer with dataprep.limit({name}, "
            f"max_tokens={max_tokens!r})(...)."
        )
    return trainer


def _construct(kind: type, max_tokens: MaxTokens, /, *args: Any, **keywords: Any) -> Any:
    from dataprep.training.limiting import limiter

    known = max_tokens if isinstance(max_tokens, int) else None
    trainer = limiter.construct(kind, known, *args, **keywords)
    _attach(trainer, max_tokens)
    return trainer


def _attach(trainer: Any, max_tokens: MaxTokens) -> None:
    from dataprep.api import auto_budget
    from dataprep.memory.attention import avoid_math_kernel
    from dataprep.training.limiting import limiter, trainer_rows, trainers

    trainers.refuse_what_cannot_be_cut(trainer)
    rows = trainer_rows.measure_rows(trainer)
    if not isinstance(max_tokens, int):
        max_tokens = auto_budget.for_trainer(trainer, rows, is_asked=max_tokens == "auto")
    limiter.attach(trainer, max_tokens, rows)
    avoid_math_kernel()  # a piece has less padding than its batch had, and often none
