"""Make a trainer's loss the mean over the tokens of the whole optimizer step, for any model.

Trainer hands the model the step's token count as `num_items_in_batch`. Many models ignore it, and
mixtures of experts add their whole auxiliary loss to each batch. So hooks take the count away, let
the model compute its mean loss in its own way, fused or not, and scale that by the batch's share.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from dataprep.core.loaded_model import text_config, unwrapped
from dataprep.memory.losses import LogitsLoss, trained_tokens, weighted

_ATTRIBUTE = "dataprep_weigher"


@dataclass
class Tally:
    """The summed loss and the trained tokens of the batch that was evaluated last."""

    latest: tuple[Any, Any] | None = None


class TokenWeigher:
    """The hooks of one module. They change nothing unless a call has `num_items_in_batch`."""

    def __init__(self, module: Any, tally: Tally) -> None:
        config, self.tally = text_config(module), tally
        self._shift = not config.is_encoder_decoder
        self._auxiliary_weight = getattr(config, "router_aux_loss_coef", None) or 0
        self._tokens = self._tokens_in_step = None
        module.register_forward_pre_hook(self.before, with_kwargs=True)
        module.register_forward_hook(self.after)

    def before(self, module: Any, args: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._tokens, self._tokens_in_step = None, inputs.pop("num_items_in_batch", None)
        is_shifted = inputs.get("shift_labels") is not None  # as under context parallelism
        name = "shift_labels" if is_shifted else "labels"
        if (labels := inputs.get(name)) is not None:
            self._tokens = trained_tokens(labels, self._shift and not is_shifted)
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
        loss = weighted(loss, tokens, self._tokens_in_step)
        if not is_mapping:
            return (loss, *outputs[1:])
        outputs["loss"] = loss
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


@dataclass(frozen=True)
class LossFunction:
    """A `LogitsLoss` in the form of Trainer's `compute_loss_func`."""

    loss: LogitsLoss
    tally: Tally

    def __call__(self, outputs: Any, labels: Any, num_items_in_batch: Any = None) -> Any:
        total, tokens = self.loss.summed(outputs, labels)
        self.tally.latest = total.detach(), tokens
        divisor = tokens if num_items_in_batch is None else num_items_in_batch
        return total / torch.as_tensor(divisor, device=total.device)
