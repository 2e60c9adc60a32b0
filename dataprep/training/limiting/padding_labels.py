"""Mask the labels on padding. A script has those when it pads its rows and then copies the ids as
labels. They train the model to write the pad token, and they make the loss depend on how much
padding a batch has.

Where the pad token is EOS, the first pad token may be the only EOS after a row. Its label stays, or
the model would not learn to stop.
"""

from collections.abc import Mapping
from typing import Any

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.training.limiting.batches import check_token_ids, pad_id_of
from dataprep.training.limiting.trainers import TrainerFacts


class PaddingLabels:
    """Masks batches, and remembers whether any had labels on its padding."""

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
        # The first column proves nothing. Where BOS is the pad token, a mask may hide a real BOS.
        if is_wrong is None or not is_wrong[:, 1:].any():
            return inputs
        self.were_found = True
        return type(inputs)({**inputs, "labels": labels.masked_fill(is_wrong, IGNORED_LABEL)})

    def _on_padding(self, inputs: Mapping[str, Any]) -> Any:
        ids, labels, mask = inputs["input_ids"], inputs["labels"], inputs.get("attention_mask")
        if mask is None or mask.shape != labels.shape or mask.all():
            return None
        if not self._facts.is_causal and not torch.equal(labels, ids):
            return None  # a class for each token, which the loss may well expect on padding too
        is_attended = mask != 0
        is_before_the_row = is_attended.cumsum(1) == 0
        is_after_the_row = _is_after_the_last(is_attended)
        is_first_pad = is_after_the_row & is_attended.roll(1, dims=1)
        is_only_eos = is_first_pad & self._is_eos(labels) & ~self._is_eos(ids).roll(1, dims=1)
        return (is_before_the_row | is_after_the_row) & (labels != IGNORED_LABEL) & ~is_only_eos

    def _on_target_padding(self, inputs: Mapping[str, Any]) -> Any:
        """Targets seldom have a mask, so their padding is the run of pad tokens at their end."""
        labels, pad_ids = inputs["labels"], list(self._facts.pad_ids)
        if "attention_mask" in inputs and not inputs["attention_mask"].all():
            pad_ids.append(pad_id_of(inputs, self._facts))
        is_eos, is_labelled = self._is_eos(labels), labels != IGNORED_LABEL
        is_pad = torch.isin(labels, labels.new_tensor(pad_ids)) | is_eos
        is_run = _is_after_the_last(is_labelled & ~is_pad) & is_labelled
        is_only_eos = is_run & (is_run.cumsum(1) == 1) & is_eos
        return is_run & ~is_only_eos

    def _is_eos(self, ids: Any) -> Any:
        return torch.isin(ids, ids.new_tensor(self._facts.eos_ids))


def _is_after_the_last(is_set: Any) -> Any:
    return is_set.flip(1).cumsum(1).flip(1) == 0
