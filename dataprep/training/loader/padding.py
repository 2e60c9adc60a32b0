"""Turn examples into the tensors of a batch, padded or packed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from dataprep.core.codes import IGNORED_LABEL
from dataprep.core.ragged import Example, Ints
from dataprep.core.task import Task
from dataprep.planning.shapes import BatchShape, padded
from dataprep.store.manifest import Manifest
from dataprep.support.loaded_model import text_config
from dataprep.training.checks.compatibility import embedding_rows
from dataprep.training.extras import require_torch

Batch = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Padder:
    """Turns examples into a batch of tensors."""

    pad_id: int
    multiple: int
    max_len: int | None
    max_target_len: int | None = None
    task: Task
    decoder_start_id: int | None = None
    left: bool = False

    def __post_init__(self) -> None:
        # Here, and not where batches are made, which may be in a worker of the DataLoader.
        if find_spec("torch"):
            from dataprep.memory.attention import avoid_math_kernel

            avoid_math_kernel()

    @classmethod
    def for_folder(cls, manifest: Manifest, multiple: int, model: Any) -> "Padder":
        """`model` may be None. If given, it supplies what the tokenizer didn't say."""
        pad_id, start = manifest.tokenizer.pad_id, manifest.tokenizer.decoder_start_id
        if start is None and model is not None:
            start = getattr(text_config(model), "decoder_start_token_id", None)
        if model is not None and pad_id >= embedding_rows(model):
            pad_id = 0  # a pad token that was added to the tokenizer, and not to the model
        return cls(
            pad_id=pad_id,
            multiple=multiple,
            max_len=manifest.max_len,
            max_target_len=manifest.encoding.max_target_len,
            task=manifest.task,
            decoder_start_id=start,
        )

    def shape(self, examples: Sequence[Example]) -> BatchShape:
        length, target = (max(len(example[side]) for example in examples) for side in (0, 1))
        return BatchShape(
            len(examples),
            int(padded(length, self.multiple, self.max_len)),
            self.task.target_length(int(padded(target, self.multiple, self.max_target_len))),
        )

    def pad(self, examples: Sequence[Example], at_least: tuple[int, int] = (0, 0)) -> Batch:
        shape = self.shape(examples)
        length, target = max(shape.length, at_least[0]), max(shape.target_length, at_least[1])
        # Padding is masked by place, never by id: the pad token is often the end token.
        input_ids, real = _stack([e[0] for e in examples], length, self.pad_id, self.left)
        is_aligned = self.task.has_aligned_labels
        width, labels_left = (length, self.left) if is_aligned else (target, False)
        labels, _ = _stack([e[1] for e in examples], width, IGNORED_LABEL, labels_left)
        batch = {"input_ids": input_ids, "attention_mask": real.astype(np.int64), "labels": labels}
        if labels_left:
            batch["position_ids"] = np.maximum(real.cumsum(axis=1) - 1, 0)
            # A row's first token would be predicted from padding, so it gets no label.
            labels[np.arange(len(labels)), real.argmax(axis=1)] = IGNORED_LABEL
        if not is_aligned and self.decoder_start_id is not None:
            # mBART would take the decoder's start from the last label, which truncation may remove.
            shifted = np.roll(np.where(labels == IGNORED_LABEL, self.pad_id, labels), 1, axis=1)
            shifted[:, :1] = self.decoder_start_id
            batch["decoder_input_ids"] = shifted
        return _tensors(batch)

    def pack(
        self, rows: Sequence[Sequence[Example]], flatten: bool = False, at_least: int = 0
    ) -> Batch:
        """A batch with several examples in each row. A model keeps them apart by `position_ids`,
        given no attention mask and no cache. Flash attention also needs `flatten`."""
        longest = max(sum(len(ids) for ids, _ in row) for row in rows)
        shape = len(rows), max(int(padded(longest, self.multiple, self.max_len)), at_least)
        input_ids = np.full(shape, self.pad_id, np.int64)
        labels, positions = np.full(shape, IGNORED_LABEL, np.int64), np.zeros(shape, np.int64)
        for index, row in enumerate(rows):
            at = 0
            for example_ids, example_labels in row:
                end = at + len(example_ids)
                input_ids[index, at:end], positions[index, at:end] = (
                    example_ids,
                    np.arange(end - at),
                )
                labels[index, at + 1 : end] = example_labels[1:]
                at = end
        batch = {"input_ids": input_ids, "position_ids": positions, "labels": labels}
        if flatten:
            batch = {name: values.reshape(1, -1) for name, values in batch.items()}
        # `use_cache` is a tensor too, so that a loop can call `.to(device)` on every value.
        return _tensors({**batch, "use_cache": np.array(False)})


def _stack(rows: Sequence[Ints], width: int, filler: int, left: bool) -> tuple[Any, Any]:
    lengths = np.array([len(row) for row in rows])[:, None]
    real = np.arange(width) >= width - lengths if left else np.arange(width) < lengths
    stacked = np.full(real.shape, filler, np.int64)
    stacked[real] = np.concatenate(rows)
    return stacked, real


def _tensors(batch: Mapping[str, Any]) -> Batch:
    torch = require_torch()
    return {name: torch.from_numpy(values) for name, values in batch.items()}
