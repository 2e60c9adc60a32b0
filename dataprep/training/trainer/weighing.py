"""Weigh a batch's loss by the batch's share of the optimizer step.

Trainer hands `compute_loss` the step's token count as `num_items_in_batch`. Many models, subclasses
and loss functions ignore the count, and nothing shows which. So a batch gets only its share of the
count, and its loss is then multiplied by that share. A loss that divides by the count comes out as
it would have, and a mean that ignores the count gets its weight. `weighted_step` does this for
`trainer_kwargs` and for `limit`.

Under `trainer_kwargs` the share is the batch's part of the step's trained tokens, and `batch_mean`
makes every loss a mean over the batch's tokens. Under `limit` the share is whatever gives the stock
run's loss, which `limiting/loss_check.py` finds out.

Nothing stays on the model between calls, so a model that is saved whole loads without dataprep.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from dataprep.errors import DataprepError
from dataprep.memory.losses import LogitsLoss, trained_tokens, weighted
from dataprep.support.loaded_model import text_config
from dataprep.training.trainer.batch_dataset import BatchDataset
from dataprep.training.trainer.patching import around, replaced, wrap

_COUNT = "num_items_in_batch"


def _labels_key(inputs: Mapping[str, Any]) -> str:
    """Under context parallelism, a rank has a part of each row, and its labels come shifted."""
    return "labels" if inputs.get("shift_labels") is None else "shift_labels"


def tokens_in(inputs: Mapping[str, Any], model: Any) -> Any:
    """How many tokens the batch's loss is a mean over. None for a batch without labels."""
    key = _labels_key(inputs)
    if inputs.get(key) is None:
        return None
    return trained_tokens(
        inputs[key], key == "labels" and not text_config(model).is_encoder_decoder
    )


def _ranks(trainer: Any) -> int:
    """Gradients are averaged over this many ranks, so Trainer multiplies its loss by as much."""
    return int(trainer.accelerator.num_processes // trainer.get_tp_size())


def weighted_step(
    trainer: Any, training_step: Callable[[], Any], share_of: Callable[[Any], Any]
) -> Any:
    """Run a training step whose loss is weighted by `share_of(inputs)`, a number or None for inputs
    that can't be weighed."""
    has_weighed = False

    def compute_loss(
        method: Callable[..., Any], model: Any, inputs: Any, *args: Any, **keywords: Any
    ) -> Any:
        nonlocal has_weighed
        share = share_of(inputs)
        if share is None:
            return method(model, inputs, *args, **keywords)
        has_weighed = True
        result = with_share_of_count(share, method, model, inputs, *args, **keywords)
        if isinstance(result, tuple):
            return (_times(result[0], share), *result[1:])
        return _times(result, share)

    with replaced(trainer, compute_loss=around(trainer.compute_loss, compute_loss)):
        loss = training_step()
    if not has_weighed:
        raise DataprepError(
            f"{type(trainer).__name__}.training_step doesn't give the batch and its labels to "
            "self.compute_loss, so the batches of a step can't be weighed by their tokens. "
            "Compute your loss in compute_loss(model, inputs, return_outputs, "
            "num_items_in_batch), as the batch's mean."
        )
    return loss


def with_share_of_count(
    share: Any, compute_loss: Callable[..., Any], *args: Any, **keywords: Any
) -> Any:
    """Call `compute_loss` with this share of its `num_items_in_batch`. A share of 0 leaves the
    count whole, since the loss may divide by it."""
    if keywords.get(_COUNT) is not None and (torch.is_tensor(share) or share > 0):
        keywords[_COUNT] = _times(torch.as_tensor(keywords[_COUNT]), share)
    return compute_loss(*args, **keywords)


def _times(tensor: Any, share: Any) -> Any:
    return tensor * (share.to(tensor.device) if torch.is_tensor(share) else share)


def batch_mean(
    trainer: Any,
    compute_loss: Callable[..., Any],
    model: Any,
    inputs: Mapping[str, Any],
    return_outputs: bool = False,
    num_items_in_batch: Any = None,
    **keywords: Any,
) -> Any:
    """Call `compute_loss` as if each rank had this batch, and the step no other."""
    inputs, tokens = dict(inputs), tokens_in(inputs, trainer.model)
    if return_outputs:
        keywords["return_outputs"] = True
    if tokens is None:
        return compute_loss(model, inputs, num_items_in_batch=num_items_in_batch, **keywords)
    # A mean over no tokens is NaN, which a weight of 0 would not remove. So a filler gets a label.
    key = _labels_key(inputs)
    inputs[key] = inputs[key].clone()
    inputs[key][0, -1].masked_fill_(tokens == 0, 0)
    tokens = tokens.clamp(min=1)
    if num_items_in_batch is not None:
        keywords[_COUNT] = tokens * _ranks(trainer)
    function = trainer.compute_loss_func
    if function is not None:
        function = _heeding_the_count(function, tokens)
    with (
        replaced(trainer, model_accepts_loss_kwargs=True, compute_loss_func=function),
        _model_heeding_the_count(model, tokens),
    ):
        return compute_loss(model, inputs, **keywords)


def _heeding_the_count(function: Callable[..., Any], tokens: Any) -> Callable[..., Any]:
    """A `compute_loss_func` that divides by the count, whether `function` does or not."""

    def heeding(outputs: Any, labels: Any, num_items_in_batch: Any = None) -> Any:
        mean = function(outputs, labels, num_items_in_batch=tokens)
        return weighted(mean, tokens, num_items_in_batch)

    return heeding


@contextmanager
def _model_heeding_the_count(model: Any, tokens: Any) -> Iterator[None]:
    """Take the count away from the model, which computes its mean loss in its own way, fused or
    not, and then apply the count to that mean."""
    count = None

    def before(module: Any, args: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        nonlocal count
        count = inputs.pop(_COUNT, None)
        if inputs.get(_labels_key(inputs)) is None:
            count = None
        return args, inputs

    def after(module: Any, args: Any, outputs: Any) -> Any:
        if count is None:
            return outputs
        if not isinstance(outputs, Mapping):
            return (weighted(outputs[0], tokens, count), *outputs[1:])
        if outputs.get("loss") is not None:
            outputs["loss"] = weighted(outputs["loss"], tokens, count)  # type: ignore[index]
        return outputs

    with (
        model.register_forward_pre_hook(before, with_kwargs=True),
        model.register_forward_hook(after),
    ):
        yield


class StepWeigher:
    """Wraps one trainer's `get_batch_samples` and `training_step`."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._tokens_in_step: Any = None
        wrap(trainer, "get_batch_samples", self._get_batch_samples)
        wrap(trainer, "training_step", self._training_step)

    @property
    def _is_active(self) -> bool:
        """DeepSpeed's sequence parallelism has its own loss, which joins the ranks' tokens."""
        trainer = self._trainer
        return isinstance(trainer.train_dataset, BatchDataset) and trainer.get_sp_size() == 1

    def _get_batch_samples(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if not self._is_active:
            return method(*args, **keywords)
        with replaced(self._trainer, model_accepts_loss_kwargs=True):  # or Trainer counts nothing
            batches, self._tokens_in_step = method(*args, **keywords)
        return batches, self._tokens_in_step

    def _training_step(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if not self._is_active:
            return method(*args, **keywords)
        trainer = self._trainer
        if self._tokens_in_step is None:
            raise DataprepError(
                f"{type(trainer).__name__}.get_batch_samples gives no token count, so the batches "
                "of a step can't be weighed. Return the count that Trainer's own method gives."
            )
        compute_loss = around(trainer.compute_loss, partial(batch_mean, trainer))
        # Code that divides a mean by the accumulation must see a step of one batch too.
        with (
            replaced(trainer, compute_loss=compute_loss, current_gradient_accumulation_steps=1),
            replaced(trainer.args, gradient_accumulation_steps=1),
        ):
            return weighted_step(trainer, partial(method, *args, **keywords), self._share_of)

    def _share_of(self, inputs: Mapping[str, Any]) -> Any:
        tokens = tokens_in(inputs, self._trainer.model)
        if tokens is None:
            return None
        in_step = torch.as_tensor(self._tokens_in_step, device=tokens.device)
        return tokens * _ranks(self._trainer) / in_step


@dataclass(frozen=True)
class LossFunction:
    """A `LogitsLoss` in the form of Trainer's `compute_loss_func`."""

    loss: LogitsLoss

    def __call__(self, outputs: Any, labels: Any, num_items_in_batch: Any = None) -> Any:
        total, tokens = self.loss.summed(outputs, labels)
        divisor = tokens if num_items_in_batch is None else num_items_in_batch
        return total / torch.as_tensor(divisor, device=total.device)
