"""The collator for any tokenized rows: dynamic padding, with a hard cap."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from dataprep.core.codes import IGNORED_LABEL
from dataprep.core.ragged import Example, Ints
from dataprep.core.task import TASKS
from dataprep.core.tokenizer_facts import padding_id
from dataprep.errors import DataprepError, UsageError
from dataprep.options.checking import checked
from dataprep.options.declarations import BatchOptions
from dataprep.support.wording import preview
from dataprep.training.loader.padding import Batch, Padder


class Collator:
    """Pads each batch to its own longest row, and refuses one that is over the budget.

    Rows are dicts with `input_ids` and optionally `labels` and `attention_mask`, or bare
    sequences of ids, as lists, arrays or tensors. Without labels, a causal row is trained in full.
    Padding that `attention_mask` marks is removed first. Other keys are left out.

    Args:
        tokenizer: Gives the pad id (else the end token's) and the default padding side.
        max_tokens: Raise `DataprepError` if rows × padded length is over this.
        max_len: Never pad past this; `max_target_len` likewise for seq2seq labels.
        task: With "seq2seq", labels are targets of their own length, and count toward the cap.
        decoder_start_id: With it, seq2seq batches get `decoder_input_ids`.
    """

    @checked
    def __init__(
        self,
        tokenizer: Any,
        *,
        max_tokens: int | None = None,
        pad_to_multiple_of: int = 8,
        max_len: int | None = None,
        max_target_len: int | None = None,
        padding_side: Literal["left", "right"] | None = None,
        task: Literal["causal", "seq2seq"] = "causal",
        decoder_start_id: int | None = None,
    ) -> None:
        BatchOptions(max_tokens=max_tokens, pad_to_multiple_of=pad_to_multiple_of)  # checks them
        side = padding_side or getattr(tokenizer, "padding_side", "right")
        if side not in ("left", "right"):
            raise UsageError(f"The tokenizer's padding_side is {side!r}. Set it to left or right.")
        self._max_tokens = max_tokens
        self._padder = Padder(
            pad_id=padding_id(tokenizer),
            multiple=pad_to_multiple_of,
            max_len=max_len or max_tokens,
            max_target_len=max_target_len or max_len or max_tokens,
            task=TASKS[task],
            decoder_start_id=decoder_start_id,
            left=side == "left",
        )

    def __call__(self, rows: Sequence[Any]) -> Batch:
        if not len(rows):
            raise DataprepError("The batch has no rows. Check the sampler.")
        rows = [row if isinstance(row, Mapping) else {"input_ids": row} for row in rows]
        examples = [self._example(index, row) for index, row in enumerate(rows)]
        shape = self._padder.shape(examples)
        if self._max_tokens is not None and shape.tokens > self._max_tokens:
            sizes = [self._padder.task.tokens(len(ids), len(labels)) for ids, labels in examples]
            index = int(np.argmax(sizes))
            raise DataprepError(
                f"A batch of {shape} = {shape.tokens:,} tokens is over max_tokens="
                f"{self._max_tokens}. Its longest is {_name(index, rows[index])}, with "
                f"{sizes[index]:,} tokens that begin {examples[index][0][:8].tolist()}. "
                "Truncate it, lower the batch size, or batch with dataprep.TokenBudgetSampler."
            )
        batch = self._padder.pad(examples)
        if not batch["labels"].shape[1]:  # sources without targets
            return {name: batch[name] for name in ("input_ids", "attention_mask")}
        return batch

    def _example(self, index: int, row: Mapping[str, Any]) -> Example:
        if "input_ids" not in row:
            raise DataprepError(
                f"No input_ids in {_name(index, row)}, only {list(row)}. Tokenize the rows first."
            )
        ids, labels, mask = (
            None if row.get(key) is None else _as_ids(row[key], key, index, row)
            for key in ("input_ids", "labels", "attention_mask")
        )
        if ids is None or not len(ids):
            raise DataprepError(f"input_ids is empty in {_name(index, row)}. Leave that row out.")
        is_aligned = self._padder.task.has_aligned_labels
        if labels is None:
            labels = ids if is_aligned else ids[:0]
        for key, values in (("attention_mask", mask), ("labels", labels if is_aligned else None)):
            if values is not None and len(values) != len(ids):
                remedy = 'For seq2seq, pass task="seq2seq"' if key == "labels" else "Mend the row"
                raise DataprepError(
                    f"{len(ids)} input_ids but {len(values)} {key} in {_name(index, row)}. "
                    f"{remedy}."
                )
        if mask is not None and not mask.all():
            ids, labels = ids[mask != 0], labels[mask != 0] if is_aligned else labels
        if not is_aligned:
            trained = np.flatnonzero(labels != IGNORED_LABEL)
            labels = labels[: trained[-1] + 1 if len(trained) else 0]
        return ids, labels


def _as_ids(values: Any, key: str, index: int, row: Mapping[str, Any]) -> Ints:
    array = np.asarray(values.cpu() if hasattr(values, "cpu") else values)
    array = array[0] if array.ndim == 2 and len(array) == 1 else array  # from return_tensors="pt"
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iub"):
        raise DataprepError(
            f"{key} in {_name(index, row)} is not a flat list of integers. Give one example a row."
        )
    return array.astype(np.int64, copy=False)


def _name(index: int, row: Mapping[str, Any]) -> str:
    key = next((key for key in ("id", "index", "idx") if key in row), None)
    return f"row {index} of the batch" + (f" ({key} {preview(str(row[key]), 40)})" if key else "")
