"""Make a model stop at the token in which the rows' answers end.

Qwen's base models end a turn with <|im_end|> in their template, but stop only at <|endoftext|>.
Trained as they are, they would answer and then never stop.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.errors import DataprepError
from dataprep.support.loaded_model import head_name, unwrapped
from dataprep.training.checks import trial
from dataprep.training.generation.answer_ends import AnswerEnd
from dataprep.training.parallelism import is_sharded
from dataprep.training.trainer.saying import say

# A model writes a token if the token has at least this probability at the end of some answer.
_LEAST_PROBABILITY = 0.05
# Random weights give a loss of log(vocabulary). A model under this share of that has been trained.
_TRAINED_LOSS = 0.75
# The ids that dataprep has added to each model's stop tokens. An added id is no sign that the model
# writes that token. The ids are kept here, so that the model doesn't save them.
_ADDED: "WeakKeyDictionary[Any, set[int]]" = WeakKeyDictionary()


def _stop_ids(inner: Any) -> list[int]:
    ids = inner.generation_config.eos_token_id
    if ids is None:
        return []
    return [ids] if isinstance(ids, int) else list(ids)


def teach(model: Any, ends: list[AnswerEnd], args: Any = None) -> None:
    """Add the tokens to the model's stop tokens, or raise if the model can't learn to write one.
    Call it again once the model has its adapters and its device."""
    inner = unwrapped(model)
    if getattr(inner, "generation_config", None) is None:
        return
    added = _ADDED.setdefault(inner, set())
    for end in ends:
        # SFTTrainer makes a stop token of its `eos_token`, whatever the model writes.
        is_native = end.id not in added and end.text != getattr(args, "eos_token", None)
        if is_native and end.id in _stop_ids(inner):
            continue
        if _has_frozen_output(model, end.id):
            _check_that_it_writes(model, end)
        if end.id not in _stop_ids(inner):
            inner.generation_config.eos_token_id = [*_stop_ids(inner), end.id]
            say(f"The answers end in {end.text}, which is now one of the model's stop tokens.")
        added.add(end.id)


def save_beside_adapter(model: Any, folder: str, is_checkpoint: bool) -> None:
    """PEFT saves no generation config, so the added stop tokens would be lost."""
    inner = unwrapped(model)
    if not hasattr(model, "peft_config") or not _ADDED.get(inner):
        return
    inner.generation_config.to_json_file(Path(folder, "generation_config.json"))
    if not is_checkpoint:
        say(
            "PEFT loads an adapter with the base model's stop tokens. After loading this one, set "
            f"model.generation_config = GenerationConfig.from_pretrained({str(folder)!r})."
        )


def _has_frozen_output(model: Any, id_: int) -> bool:
    """Whether the model is being trained, but not the token's row of its output layer."""
    head = unwrapped(model).get_output_embeddings()
    if head is None or not any(weight.requires_grad for weight in model.parameters()):
        return False
    for module in head.modules():
        if chosen := vars(module).get("token_indices"):  # PEFT's trainable_token_indices
            return not any(id_ in ids for ids in chosen.values())
    weights = list(head.parameters())  # none, where FSDP has flattened them
    return bool(weights) and not any(weight.requires_grad for weight in weights)


def _check_that_it_writes(model: Any, end: AnswerEnd) -> None:
    """An instruct model may write a token that its generation config leaves out."""
    if not trial.can_run(model):
        if is_sharded(model) and not end.is_tokenizers_eos:
            _refuse(model, end)
        return
    losses = []
    for log_probabilities, uniform_loss in _scores(unwrapped(model), end):
        if log_probabilities[-1] >= math.log(_LEAST_PROBABILITY):
            return
        losses += (-log_probabilities[:-1] / uniform_loss).tolist()
    # Random weights write no token at all, and their config's EOS id means nothing.
    is_trained = bool(losses) and sum(losses) / len(losses) < _TRAINED_LOSS
    if is_trained or not end.is_tokenizers_eos:
        _refuse(model, end)


def _scores(inner: Any, end: AnswerEnd) -> Iterator[tuple[Any, float]]:
    """For each example, the log-probabilities of its trained tokens, and the loss of guessing."""
    device = trial.input_device(inner)
    for ids, labels in end.examples:
        row = torch.as_tensor(ids, dtype=torch.int64, device=device)[None]
        with trial.evaluating(inner):
            logits = inner(input_ids=row, use_cache=False).logits[0, :-1]
        targets = torch.as_tensor(labels[1:], dtype=torch.int64, device=logits.device)
        is_trained = targets != IGNORED_LABEL
        losses = torch.nn.functional.cross_entropy(
            logits[is_trained].float(), targets[is_trained], reduction="none"
        )
        yield -losses, math.log(logits.shape[-1])


def _refuse(model: Any, end: AnswerEnd) -> NoReturn:
    name = head_name(model)
    others = "or start from the instruct model"
    if not end.is_tokenizers_eos:
        others += ", or build with --prompt-format, whose answers end in the tokenizer's EOS"
    raise DataprepError(
        f"The answers end in {end.text}, which this model doesn't stop at, and can't learn to "
        f"write while {name} is frozen: it would never stop generating. Add "
        f'modules_to_save=["{name}"] to the LoraConfig, {others}. If the model does write that '
        f"token, add {end.id} to model.generation_config.eos_token_id."
    )
