"""What `limit` must know of a trainer, and the trainers that it refuses on sight."""

import sys
from dataclasses import dataclass
from typing import Any, Literal

from dataprep.errors import DataprepError
from dataprep.support.loaded_model import text_config, unwrapped
from dataprep.training.checks.compatibility import uses_flash_attention
from dataprep.training.parallelism import shared_batches
from dataprep.training.trainer.batch_dataset import BatchDataset

# "plain" is transformers' Trainer or Seq2SeqTrainer, with any task.
Kind = Literal["plain", "sft", "dpo", "reward", "kto"]
_KINDS: dict[str, Kind] = {
    "SFTTrainer": "sft",
    "DPOTrainer": "dpo",
    "RewardTrainer": "reward",
    "KTOTrainer": "kto",
}
_LIBRARIES = ("transformers.", "trl.", "peft.")
_COUPLED_DPO_LOSSES = {
    "aot": "sorts the pairs of a batch",
    "aot_unpaired": "sorts the answers of a batch",
    "sft": "is a mean over a batch's tokens, and the other losses are means over its pairs",
}


@dataclass(frozen=True)
class TrainerFacts:
    kind: Kind
    is_seq2seq: bool
    # Whether the model is a decoder that predicts each token from those before it.
    is_causal: bool
    # Whether the model sees only the distances between tokens, so that padding on the left may go.
    has_relative_positions: bool
    has_flash_attention: bool
    # Whether the code of transformers and trl alone computes the loss.
    has_library_loss: bool
    # The collator's `pad_to_multiple_of`.
    collator_multiple: int | None
    # The pad tokens that the model, the collator and the tokenizer name, in that order.
    pad_ids: tuple[int, ...]
    eos_ids: tuple[int, ...]

    @property
    def sequences(self) -> int:
        """How many sequences a row is. A preference pair is two."""
        return 2 if self.kind in ("dpo", "reward") else 1

    @classmethod
    def of(cls, trainer: Any) -> "TrainerFacts":
        model, collator = unwrapped(trainer.model), trainer.data_collator
        config = config_of(trainer)
        is_seq2seq = bool(getattr(config, "is_encoder_decoder", False))
        generates = hasattr(model, "can_generate") and model.can_generate()
        owners = config, collator, getattr(collator, "tokenizer", None), trainer.processing_class
        generation_config = getattr(model, "generation_config", None)
        return cls(
            kind=_kind_of(trainer),
            is_seq2seq=is_seq2seq,
            is_causal=generates and not is_seq2seq,
            has_relative_positions=bool(getattr(config, "rope_parameters", None)),
            has_flash_attention=config is not None and uses_flash_attention(model),
            has_library_loss=_has_library_loss(trainer),
            collator_multiple=getattr(collator, "pad_to_multiple_of", None),
            pad_ids=_token_ids(owners, "pad_token_id"),
            eos_ids=_token_ids((*owners, generation_config), "eos_token_id"),
        )


def config_of(trainer: Any) -> Any:
    """The text model's config, or None for a module that has no transformers config."""
    config = getattr(unwrapped(trainer.model), "config", None)
    return text_config(trainer.model) if hasattr(config, "get_text_config") else None


def trl_version() -> tuple[int, int]:
    major, minor, *_ = sys.modules["trl"].__version__.split(".")
    return int(major), int(minor)


def _kind_of(trainer: Any) -> Kind:
    """By name, so that trl is never imported, and so that a copy of a trl trainer counts too."""
    for ancestor in type(trainer).__mro__[::-1]:
        is_trls = ancestor.__module__.startswith("trl.") or hasattr(ancestor, "_tag_names")
        for name, kind in _KINDS.items():
            if is_trls and ancestor.__name__.endswith(name):
                return kind
    return "plain"


def _token_ids(owners: tuple[Any, ...], name: str) -> tuple[int, ...]:
    found: list[int] = []
    for owner in owners:
        value = getattr(owner, name, None)
        if isinstance(value, int):
            found.append(value)
        elif isinstance(value, list):
            found.extend(value)
    return tuple(found)


def _has_library_loss(trainer: Any) -> bool:
    if trainer.compute_loss_func is not None or "compute_loss" in vars(trainer):
        return False
    methods = {"compute_loss", "_compute_loss", "training_step", "prediction_step"}
    for ancestor in type(trainer).__mro__:
        if methods & vars(ancestor).keys() and not ancestor.__module__.startswith(_LIBRARIES):
            return False
    return type(unwrapped(trainer.model)).forward.__module__.startswith(_LIBRARIES)


def refuse_what_cannot_be_cut(trainer: Any) -> None:
    """Raise for a trainer whose arguments show that its batches can't be cut."""
    args, kind = trainer.args, _kind_of(trainer)
    if isinstance(trainer.train_dataset, BatchDataset):
        raise DataprepError(
            "This trainer's batches come from trainer_kwargs, and have a budget already. Pass "
            "max_tokens to trainer_kwargs, and leave out limit."
        )
    if args.n_gpu > 1:
        raise DataprepError(
            f"Without a launcher, Trainer would spread each piece over {args.n_gpu} GPUs with "
            f"DataParallel. Start with torchrun --nproc-per-node {args.n_gpu}, split the model "
            'with device_map="auto", or set CUDA_VISIBLE_DEVICES=0.'
        )
    if kinds := shared_batches(trainer.model, args):
        raise DataprepError(
            f"Under {kinds[0]}, ranks share their batches, which limit can't cut. Use DDP or FSDP, "
            'or a prepared folder with trainer_kwargs(rows_per_step="fill").'
        )
    optimizer = str(getattr(args.optim, "value", args.optim))
    if "lomo" in optimizer or "layerwise" in optimizer:
        raise DataprepError(
            f'optim="{optimizer}" updates the weights in each backward pass, so each piece would '
            "be a step of its own. Choose an optimizer that allows gradient accumulation."
        )
    if kind == "dpo":
        _refuse_coupled_dpo_losses(args.loss_type)
    if kind == "kto" and args.loss_type == "kto":
        raise DataprepError(
            'KTO\'s loss_type="kto" estimates a KL term from each whole batch, so cutting the '
            'batch would change the loss. Use loss_type="apo_zero_unpaired", which has no such '
            "term, or lower per_device_train_batch_size and leave out limit."
        )


def _refuse_coupled_dpo_losses(loss_type: str | list[str]) -> None:
    names = [loss_type] if isinstance(loss_type, str) else loss_type
    for name in names:
        if name in _COUPLED_DPO_LOSSES:
            raise DataprepError(
                f'DPO\'s loss_type "{name}" {_COUPLED_DPO_LOSSES[name]}, so cutting the batch '
                "would change the loss. Take it out of loss_type, or lower "
                "per_device_train_batch_size and leave out limit."
            )
