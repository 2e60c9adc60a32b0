"""Mask the labels on padding. A script has those when it pads its rows and then copies the ids as
labels. They train the model to write the pad token, and they make the loss depend on how much
padding a batch has."""

from collections.abc import Mapping
from typing import Any

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.training.limiting.batches import check_token_ids, pad_id_of
from dataprep.training.limiting.trainers import TrainerFacts


class PaddingLabels:
    def __init__(self, facts: TrainerFacts, were_found: bool = False) -> None:
        self._facts = facts
        self.were_found = were_found

    def masked(self, inputs: Any) -> Any:
        """The batch with its padding's labels masked. The batch itself if it has none."""
        check_token_ids(inputs, self._facts)
        labels = inputs.get("labels")
        if not torch.is_tensor(labels) or labels.ndim != 2 or labels.is_floating_point():
            return inputs
        if self._facts.is_seq2seq:
            is_wrong = self._on_target_padding(inputs)
        else:
            is_wrong = self._on_padding(inputs)
        if is_wrong is None or not is_wrong.any():
            return inputs
        self.were_found = True
        return type(inputs)({**inputs, "labels": labels.masked_fill(is_wrong, IGNORED_LABEL)})

    def _on_padding(self, inputs: Mapping[str, Any]) -> Any:
        mask, labels = inputs.get("attention_mask"), inputs["labels"]
        if mask is None or mask.shape != labels.shape:
            return None
        is_attended = mask != 0
        is_padding = (is_attended.cumsum(1) == 0) | _is_after_the_last(is_attended)
        is_wrong = is_padding & (labels != IGNORED_LABEL)
        # Where pad is EOS, a mask made by `ids != pad` hides each row's real EOS, whose label is
        # meant. So one such label in a row proves nothing, and two in succession do.
        if self.were_found or (is_wrong[:, 1:] & is_wrong[:, :-1]).any():
            return is_wrong
        return None

    def _on_target_padding(self, inputs: Mapping[str, Any]) -> Any:
        """Targets seldom have a mask, so their padding is the run of pad tokens at their end."""
        labels, facts = inputs["labels"], self._facts
        is_eos = torch.isin(labels, labels.new_tensor(facts.eos_ids))
        pad_ids = list(facts.pad_ids)
        if "attention_mask" in inputs and not inputs["attention_mask"].all():
            pad_ids.append(pad_id_of(inputs, facts))
        is_pad = torch.isin(labels, labels.new_tensor(pad_ids)) | is_eos
        is_labelled = labels != IGNORED_LABEL
        is_run = _is_after_the_last(is_labelled & ~is_pad) & is_labelled
        is_real_eos = is_run & (is_run.cumsum(1) == 1) & is_eos
        return is_run & ~is_real_eos


def _is_after_the_last(is_set: Any) -> Any:
    return is_set.flip(1).cumsum(1).flip(1) == 0
