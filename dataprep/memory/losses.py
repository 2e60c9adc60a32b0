"""The losses that trainers compute. `trainer_kwargs`, `preflight` and the tracer share them, so
that what is predicted and tried is what trains."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import torch
import torch.nn.functional as functional

from dataprep.core.codes import IGNORED_LABEL
from dataprep.support.loaded_model import text_config, unwrapped


class Loss(Protocol):
    def __call__(self, model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        """The batch's mean loss or, given the step's trained tokens, its part of the step's."""


def trained_tokens(labels: Any, shift: bool) -> Any:
    return labels[..., int(shift) :].ne(IGNORED_LABEL).sum()


def weighted(mean: Any, tokens: Any, tokens_in_step: Any) -> Any:
    """A batch's part of the step's mean loss."""
    if tokens_in_step is None:
        return mean
    return mean * (tokens.to(mean.device) / torch.as_tensor(tokens_in_step, device=mean.device))


@dataclass(frozen=True)
class OwnLoss:
    """The loss that the model itself computes from the labels."""

    shift: bool

    def __call__(self, model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        tokens = trained_tokens(batch["labels"], self.shift)
        return weighted(model(**batch).loss, tokens, tokens_in_step)


@dataclass(frozen=True)
class LogitsLoss:
    """Cross-entropy of the full logits, from a model that gets no labels."""

    shift: bool
    label_smoothing: float

    def __call__(self, model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        outputs = model(**{name: value for name, value in batch.items() if name != "labels"})
        total, tokens = self.summed(outputs, batch["labels"])
        return total / (tokens if tokens_in_step is None else tokens_in_step)

    def summed(self, outputs: Any, labels: Any) -> tuple[Any, Any]:
        """The sum over the trained tokens, and their number."""
        logits = outputs["logits"]
        if prefix := logits.shape[1] - labels.shape[1]:  # prompt tuning's tokens
            logits = logits[:, prefix:]
        if self.shift:
            labels = functional.pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)
        labels = labels.flatten().to(logits.device)
        total = functional.cross_entropy(
            logits.flatten(0, 1).float(),
            labels,
            reduction="sum",
            label_smoothing=self.label_smoothing,
        )
        return total, trained_tokens(labels, shift=False)


class HandWrittenLoss:
    """Stands for a loss of the user's, in the heaviest form that is common: the model computes its
    own loss, and the user's then takes a shifted copy of the logits."""

    def __call__(self, model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        outputs = model(**batch)
        logits, labels = outputs.logits[:, :-1].contiguous(), batch["labels"][:, 1:]
        return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


class ScoreLoss:
    """Stands for the loss of a reward model or a classifier, which has a few numbers a row."""

    def __call__(self, model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        inputs = {name: value for name, value in batch.items() if name != "labels"}
        return model(**inputs).logits.float().log_softmax(-1).mean()


@dataclass(frozen=True)
class TiledLoss:
    """SFTTrainer's: the head is computed in tiles, and the logits never exist at once."""

    # Gives a model a forward pass that takes `fused_lm_head=True`.
    add_head: Callable[[Any], None]

    def __call__(self, model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        tokens = trained_tokens(batch["labels"], shift=True)
        return weighted(model(**batch, fused_lm_head=True).loss, tokens, tokens_in_step)


def trl_tiled_loss() -> TiledLoss | None:
    """None under a trl that is too old to have it."""
    from trl.trainer import utils

    if add_head := getattr(utils, "add_fused_lm_head", None):
        outputs = "log_probs", "entropy", "is_top1"
        return TiledLoss(lambda model: add_head(model, outputs=outputs))
    return None


def trainers_loss(model: Any, label_smoothing: float = 0.0) -> OwnLoss | LogitsLoss:
    """Taking the labels from a model turns a fused loss off, so that is done only where nothing is
    lost by it. Smoothing needs the logits anyway."""
    shift = not text_config(model).is_encoder_decoder
    if label_smoothing or _has_plain_loss(model):
        return LogitsLoss(shift, label_smoothing)
    return OwnLoss(shift)


def _has_plain_loss(model: Any) -> bool:
    """Whether the model's loss is a bare cross-entropy against unshifted labels, as in T5 and the
    BART family. Nothing fuses such a loss, and as a causal model's it would be wrong."""
    forward = inspect.unwrap(type(unwrapped(model)).forward)
    names = forward.__code__.co_names + forward.__code__.co_varnames
    signs = ("loss_function", "shift_l", "aux_loss")
    is_stock = forward.__module__.startswith("transformers.")
    return is_stock and not any(sign in name for sign in signs for name in names)


@contextmanager
def _keeping_forward(module: Any) -> Iterator[None]:
    own = vars(module).get("forward")
    try:
        yield
    finally:
        vars(module).pop("forward", None)
        if own:
            module.forward = own


@contextmanager
def as_in_trainer(
    model: Any, loss: Loss, device_type: str, autocast: Any, upcasts: bool = True
) -> Iterator[None]:
    """Give the model the forward pass that a trainer would. `autocast` is a dtype or None. Under
    it, accelerate upcasts the outputs to fp32, and a hand-written loop doesn't."""
    from accelerate.utils import convert_outputs_to_fp32

    with _keeping_forward(unwrapped(model)), _keeping_forward(model):
        if isinstance(loss, TiledLoss):
            loss.add_head(unwrapped(model))
        if autocast is not None:
            forward = torch.autocast(device_type, dtype=autocast)(model.forward)
            model.forward = convert_outputs_to_fp32(forward) if upcasts else forward
        yield
