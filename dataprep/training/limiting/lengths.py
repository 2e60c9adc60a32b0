"""Measure the rows of a trainer's datasets, as its own collator makes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from tqdm import tqdm

from dataprep.core.codes import IGNORED_LABEL
from dataprep.core.ragged import Ints
from dataprep.training.limiting import isolation
from dataprep.training.limiting.batches import Batch, take_apart
from dataprep.training.limiting.padding_labels import PaddingLabels
from dataprep.training.limiting.trainers import TrainerFacts

# Lengths that are read from Arrow's columns are compared with the collator's on this many rows.
_ROWS_COMPARED = 32
_ROWS_READ_AT_ONCE = 10_000
_SECONDS_BEFORE_A_BAR = 3


@dataclass(frozen=True)
class Examples:
    """A dataset and its collator, as the trainer's DataLoader has them."""

    dataset: Any
    collate: Any
    batch_size: int
    facts: TrainerFacts
    padding_labels: PaddingLabels
    device: Any

    @classmethod
    def of(
        cls, loader: Any, batch_size: int, facts: TrainerFacts, labels: PaddingLabels, device: Any
    ) -> "Examples | None":
        """None for a stream, and for a loader that doesn't make its batches from indexes."""
        dataset = getattr(loader, "dataset", None)
        if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__"):
            return None
        if getattr(loader, "batch_sampler", None) is None or not len(loader.dataset):
            return None
        return cls(dataset, loader.collate_fn, batch_size, facts, labels, device)

    def batch(self, indexes: list[int]) -> Batch:
        """Call this within `undisturbed`."""
        if hasattr(self.dataset, "__getitems__"):
            examples = self.dataset.__getitems__(indexes)
        else:
            examples = [self.dataset[index] for index in indexes]
        return take_apart(self.padding_labels.masked(self.collate(examples)), self.facts)

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """A collator or a dataset may draw random numbers, as for masking or for augmenting."""
        collator = getattr(self.collate, "data_collator", self.collate)  # within Trainer's wrapper
        with (
            isolation.keeping_random_state(self.device),
            isolation.keeping_attributes(collator),
            isolation.keeping_attributes(self.dataset),
        ):
            yield


@dataclass(frozen=True)
class Lengths:
    """Each row's tokens without padding. A pair has the length of its longer sequence."""

    lengths: Ints
    # All 0, except in seq2seq.
    target_lengths: Ints
    # Each row's index in the dataset. A packed example is several rows, which share an index.
    indexes: Ints
    # The widest batch that the collator makes.
    width: int
    target_width: int
    is_packed: bool


def measure(examples: Examples) -> Lengths:
    with examples.undisturbed():
        return _from_columns(examples) or from_the_collator(examples)


@dataclass
class _Tally:
    # For each row: its length, its target length and its index.
    rows: list[tuple[int, int, int]] = field(default_factory=list)
    width: int = 0
    target_width: int = 0
    is_packed: bool = False

    def add(self, batch: Batch, indexes: list[int]) -> None:
        """`indexes` has an item for each row of the batch."""
        for row, length, index in zip(batch.rows, _row_lengths(batch), indexes, strict=True):
            self.rows.append((length, row.target_length, index))
        self.width = max(self.width, batch.width)
        self.target_width = max(self.target_width, batch.target_width)
        self.is_packed |= batch.layout.is_packed

    def add_one_by_one(self, examples: Examples, indexes: list[int]) -> None:
        for index in indexes:
            batch = examples.batch([index])
            self.add(batch, [index] * len(batch.rows))

    def result(self) -> Lengths:
        lengths, targets, indexes = np.array(self.rows, np.int64).T
        return Lengths(lengths, targets, indexes, self.width, self.target_width, self.is_packed)


def _row_lengths(batch: Batch) -> list[int]:
    """A row that must keep its padding is as long as its batch, which the draw decides. So the
    batch's width is put down to its longest row alone."""
    if not batch.keeps_padding or "attention_mask" not in batch.inputs:
        return [row.length for row in batch.rows]
    lengths = [
        max(int(sequence.tokens["attention_mask"].sum()) for sequence in row.sequences)
        for row in batch.rows
    ]
    lengths[lengths.index(max(lengths))] = batch.width
    return lengths


def from_the_collator(examples: Examples) -> Lengths:
    """Measure rows through the collator, which defines the right lengths, at an epoch's cost."""
    tally, count, size = _Tally(), len(examples.dataset), examples.batch_size
    starts = range(0, count, size)
    label = "dataprep: measuring the rows"
    for start in tqdm(starts, label, leave=False, delay=_SECONDS_BEFORE_A_BAR, disable=None):
        indexes = list(range(start, min(start + size, count)))
        if not tally.is_packed:
            batch = examples.batch(indexes)
            if len(batch.rows) == len(indexes) and not batch.layout.is_packed:
                tally.add(batch, indexes)
                continue
        tally.add_one_by_one(examples, indexes)
    return tally.result()


def _from_columns(examples: Examples) -> Lengths | None:
    """The fast way, for a `datasets.Dataset` of token ids. None if it doesn't apply, or if the
    collator disagrees on the longest rows or on a sample of the others."""
    dataset = examples.dataset
    if not isinstance(dataset, datasets.Dataset) or dataset.format["type"] == "custom":
        return None
    guess = _guess(dataset, examples.facts)
    if guess is None:
        return None
    lengths, targets, indexes, stored = guess
    sample = np.linspace(0, len(dataset) - 1, _ROWS_COMPARED).astype(np.int64)
    extremes = [indexes[lengths.argmax()], indexes[targets.argmax()], stored.argmax()]
    sample = np.unique([*sample, *extremes, indexes[lengths.argmin()]])
    tally = _Tally()
    tally.add_one_by_one(examples, sample.tolist())
    seen, in_sample = tally.result(), np.isin(indexes, sample)
    if not np.array_equal(seen.indexes, indexes[in_sample]):
        return None
    if seen.lengths.max() < lengths.max():  # trl's collators truncate
        lengths = np.minimum(lengths, getattr(examples.collate, "max_length", None) or lengths)
    if not np.array_equal(seen.lengths, lengths[in_sample]):
        return None
    if not np.array_equal(seen.target_lengths, targets[in_sample]):
        return None
    return Lengths(lengths, targets, indexes, seen.width, seen.target_width, seen.is_packed)


def _guess(dataset: Any, facts: TrainerFacts) -> tuple[Ints, Ints, Ints, Ints] | None:
    """From the columns alone: the rows' lengths, target lengths and indexes, and each example's
    stored length with any padding."""
    schema = dataset.data.schema
    lists = {column.name for column in schema if _is_list_of_integers(column.type)}

    def sizes(name: str) -> Ints:
        return _counts(dataset, name) if name in lists else np.zeros(len(dataset), np.int64)

    indexes: Ints = np.arange(len(dataset))
    if facts.sequences == 2 and {"chosen_ids", "rejected_ids"} <= lists:
        prompts = sizes("prompt_ids") if facts.kind == "dpo" else 0
        stored = lengths = prompts + np.maximum(sizes("chosen_ids"), sizes("rejected_ids"))
    elif facts.kind == "kto" and {"prompt_ids", "completion_ids"} <= lists:
        stored = lengths = sizes("prompt_ids") + sizes("completion_ids")
    elif "input_ids" in lists:
        stored = lengths = sizes("input_ids")
        if "seq_lengths" in lists:
            indexes = indexes.repeat(sizes("seq_lengths"))
            lengths = np.concatenate([values for _, values in _read(dataset, "seq_lengths")])
        elif "attention_mask" in lists:
            lengths = _counts(dataset, "attention_mask", leaving_out=0)
    else:
        return None
    targets: Ints = np.zeros(len(lengths), np.int64)
    if facts.is_seq2seq and "labels" in lists:
        targets = _counts(dataset, "labels", leaving_out=IGNORED_LABEL)
    return lengths.astype(np.int64), targets, indexes, stored


def _is_list_of_integers(kind: Any) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list and pa.types.is_integer(kind.value_type))


def _read(dataset: Any, name: str, with_values: bool = True) -> Iterator[tuple[Ints, Any]]:
    """For some rows at a time, the sizes of a column's lists, and all their values."""
    for table in dataset.select_columns(name).with_format("arrow").iter(_ROWS_READ_AT_ONCE):
        sizes = pc.list_value_length(table[name]).fill_null(0).to_numpy().astype(np.int64)
        yield sizes, pc.list_flatten(table[name]).to_numpy() if with_values else None


def _counts(dataset: Any, name: str, leaving_out: int | None = None) -> Ints:
    """How many values each list of a column has."""
    parts = []
    for sizes, values in _read(dataset, name, with_values=leaving_out is not None):
        if values is not None:
            places = np.flatnonzero(values == leaving_out)
            sizes = sizes - np.diff(np.searchsorted(places, sizes.cumsum()), prepend=0)
        parts.append(sizes)
    return np.concatenate(parts)
