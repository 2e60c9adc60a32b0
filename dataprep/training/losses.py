"""Make a trainer's loss the mean over the tokens of the whole optimizer step, for any model.

Trainer hands the model the step's token count as `num_items_in_batch`. Many models ignore it, and
mixtures of experts add their whole auxiliary loss to each batch. So hooks take the count away, let
the model compute its mean loss in its own way, fused or not, and scale that by the batch's share.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as functional

from dataprep.core.codes import IGNORED_LABEL
from dataprep.training.compatibility import text_config, unwrapped

_ATTRIBUTE = "dataprep_weigher"


@dataclass
class Tally:
    """The summed loss and the trained tokens of the batch that was evaluated last."""

    latest: tuple[Any, Any] | None = None


class TokenWeigher:
    """The hooks of one module. They change nothing unless a call has `num_items_in_batch`."""

    def __init__(self, module: Any, tally: Tally) -> None:
        config, self.tally = text_config(module), tally
        self._first_label = 0 if config.is_encoder_decoder else 1
        self._auxiliary_weight = getattr(config, "router_aux_loss_coef", None) or 0
        self._tokens = self._tokens_in_step = None
        module.register_forward_pre_hook(self.before, with_kwargs=True)
        module.register_forward_hook(self.after)

    def before(self, module: Any, args: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._tokens, self._tokens_in_step = None, inputs.pop("num_items_in_batch", None)
        is_shifted = inputs.get("shift_labels") is not None  # as under context parallelism
        name, first = ("shift_labels", 0) if is_shifted else ("labels", self._first_label)
        if (labels := inputs.get(name)) is not None:
            self._tokens = labels[..., first:].ne(IGNORED_LABEL).sum()
            if self._tokens_in_step is not None:
                # A mean over no tokens is NaN, which a weight of 0 would not remove.
                inputs[name] = labels.masked_fill(self._tokens == 0, 0)
        return args, inputs

    def after(self, module: Any, args: Any, outputs: Any) -> Any:
        is_mapping = isinstance(outputs, Mapping)
        if self._tokens is None or (is_mapping and outputs.get("loss") is None):
            return outputs
        loss = outputs["loss" if is_mapping else 0]
        tokens = self._tokens.to(loss.device)
        if not module.training:
            auxiliary = outputs.get("aux_loss") if is_mapping else None
            auxiliary = torch.as_tensor(0 if auxiliary is None else auxiliary, device=loss.device)
            of_tokens = loss.detach() - self._auxiliary_weight * auxiliary.detach()
            self.tally.latest = of_tokens * tokens, tokens
        if self._tokens_in_step is None:
            return outputs
        weighted = loss * (tokens / torch.as_tensor(self._tokens_in_step, device=loss.device))
        if not is_mapping:
            return (weighted, *outputs[1:])
        outputs["loss"] = weighted
        return outputs


def tally_of(model: Any) -> Tally | None:
    """None unless `weigh_by_token` has seen the model."""
    weigher = vars(unwrapped(model)).get(_ATTRIBUTE)
    return weigher and weigher.tally


def weigh_by_token(model: Any) -> Tally:
    """Hook the model, once. PEFT's wrapper gets hooks too, since it bypasses the inner model's."""
    inner, tally = unwrapped(model), tally_of(model) or Tally()
    for module in (inner, model):
        if _ATTRIBUTE not in vars(module):
            vars(module)[_ATTRIBUTE] = TokenWeigher(module, tally)
    inner.accepts_loss_kwargs = True  # without it, Trainer counts no tokens
    return tally


def has_plain_loss(model: Any) -> bool:
    """Whether the model's loss is a bare cross-entropy against unshifted labels, as in T5 and the
    BART family. Nothing fuses such a loss, and as a causal model's it would be wrong."""
    forward = inspect.unwrap(type(unwrapped(model)).forward)
    names = forward.__code__.co_names + forward.__code__.co_varnames
    signs = ("loss_function", "shift_l", "aux_loss")
    is_stock = forward.__module__.startswith("transformers.")
    return is_stock and not any(sign in name for sign in signs for name in names)


@dataclass(frozen=True)
class TokenLoss:
    """A `compute_loss_func`: the sum over a batch's tokens, divided by the tokens of the step."""

    shift: bool
    label_smoothing: float
    tally: Tally

    def __call__(self, outputs: Any, labels: Any, num_items_in_batch: Any = None) -> Any:
        logits = outputs["logits"][:, -labels.shape[1] :]  # prompt tuning puts its own in front
        if self.shift:
            labels = functional.pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)
        labels = labels.flatten().to(logits.device)
        loss = functional.cross_entropy(
            logits.flatten(0, 1).float(),
            labels,
            reduction="sum",
            label_smoothing=self.label_smoothing,
        )
        tokens = labels.ne(IGNORED_LABEL).sum()
        self.tally.latest = loss.detach(), tokens
        divisor = tokens if num_items_in_batch is None else num_items_in_batch
        return loss / torch.as_tensor(divisor, device=loss.device)
