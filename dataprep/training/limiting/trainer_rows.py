"""What a trainer's rows are, and which shapes they take with and without a budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dataprep.core.ragged import Ints
from dataprep.errors import DataprepError
from dataprep.planning.shapes import BatchShape, batch_cost, padded
from dataprep.planning.step_cutting import Bound
from dataprep.support.wording import counted
from dataprep.training.limiting import isolation, lengths
from dataprep.training.limiting.batches import Row
from dataprep.training.limiting.cutting import Cap
from dataprep.training.limiting.lengths import Examples, Lengths
from dataprep.training.limiting.padding_labels import PaddingLabels
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.trainers import TrainerFacts
from dataprep.training.limiting.trial_rows import cropped, with_a_label

# To name a row, this many rows of its length are collated at most.
_MOST_ROWS_SEARCHED = 5_000


@dataclass(frozen=True)
class SplitRows:
    """The rows of one dataset. A shape counts sequences, so a batch of 4 pairs has 8 rows."""

    # As a message calls the dataset, such as "train_dataset".
    name: str
    examples: Examples
    measured: Lengths
    # The most examples that may share a piece: those of a step on one rank, or of one batch.
    most_examples: int

    @property
    def lengths(self) -> Ints:
        return self.measured.lengths

    @property
    def target_lengths(self) -> Ints:
        return self.measured.target_lengths

    @property
    def costs(self) -> Ints:
        """The tokens that each row takes from the budget."""
        sequences = self.examples.facts.sequences
        return np.asarray(batch_cost(sequences, self.lengths, self.target_lengths))

    def stock_shapes(self) -> list[BatchShape]:
        """Shapes that no batch of the stock run passes."""
        measured, facts = self.measured, self.examples.facts
        size = min(self.examples.batch_size, len(self.examples.dataset))
        if measured.is_packed:
            multiple = facts.collator_multiple or 1
            return [BatchShape(1, int(padded(self._most_tokens(size), multiple, None)))]
        return [BatchShape(size * facts.sequences, measured.width, measured.target_width)]

    def piece_shapes(self, max_tokens: int) -> list[BatchShape]:
        """Every piece has at most the source tokens and the target tokens of one of these shapes,
        and is no longer than the longest. There is only one, unless a seq2seq budget is too small
        for the longest source beside the longest target."""
        sequences = self.examples.facts.sequences
        shapes = self.bound(max_tokens).shapes
        return [replace(shape, rows=shape.rows * sequences) for shape in shapes]

    def worst_batches(self, max_tokens: int) -> list[Any]:
        """Real inputs, on the CPU, of the costliest and the longest pieces."""
        return [piece.inputs() for piece in self.worst_pieces(self.bound(max_tokens))]

    def bound(self, max_tokens: int, joins: bool = True, keeps_padding: bool = False) -> Bound:
        """The cutter's bound, which counts a pair as one row."""
        self.check_rows_fit(max_tokens)
        measured, cap = self.measured, Cap(max_tokens, self.examples.facts)
        most = self.most_examples if joins else self.examples.batch_size
        if measured.is_packed:
            return cap.packed_bound(int(self.lengths.max()), self._most_tokens(most))
        widths = measured.width, measured.target_width
        sides = cap.pad(self.lengths, self.target_lengths, widths)
        if keeps_padding and sum(widths) <= cap.per_sequence:
            sides = np.array(widths[:1]), np.array(widths[1:])
        return cap.bound(*sides, max_rows=min(most, len(self.lengths)))

    def _most_tokens(self, examples: int) -> int:
        totals = np.bincount(self.measured.indexes, weights=self.lengths)
        return int(np.sort(totals)[-examples:].sum())

    def check_rows_fit(self, max_tokens: int) -> None:
        costs = self.costs
        if (needed := int(costs.max())) <= max_tokens:
            return
        halves = ", as two sequences" if self.examples.facts.sequences == 2 else ""
        too_long = len(np.unique(self.measured.indexes[costs > max_tokens]))
        raise DataprepError(
            f"max_tokens={max_tokens} is below one row: row {self.longest_row} of {self.name} "
            f"costs {needed:,} tokens{halves}. Raise max_tokens to at least {needed}, or truncate "
            f"or drop the {counted(too_long, 'row')} over the budget. Truncate with max_length, in "
            "the tokenizer's call or in trl's config, and drop with dataset.filter."
        )

    @property
    def longest_row(self) -> int:
        """The dataset index of the costliest row."""
        return int(self.measured.indexes[self.costs.argmax()])

    def worst_pieces(self, bound: Bound) -> list[Piece]:
        """The bound's costliest shape and its longest ones, each filled with copies of one row."""
        shapes = bound.shapes
        longest = max(shapes, key=lambda shape: shape.length)
        longest_target = max(shapes, key=lambda shape: shape.target_length)
        return [
            self._filled(shape) for shape in dict.fromkeys([shapes[0], longest, longest_target])
        ]

    def _filled(self, shape: BatchShape) -> Piece:
        fits = (self.lengths <= shape.length) & (self.target_lengths <= shape.target_length)
        with self.examples.undisturbed():
            batch = self.examples.batch([int(self.measured.indexes[(self.costs * fits).argmax()])])
        row = max(batch.rows, key=lambda row: row.length)
        row = with_a_label(cropped(row, shape.length, shape.target_length))
        rows = [row] * shape.rows
        if batch.layout.is_packed:
            copies, rest = divmod(shape.length, row.length)
            rows = [row] * copies
            if rest:
                rows.append(cropped(row, rest, 0))
        return Piece(rows, batch.layout, shape.length, shape.target_length)

    def index_of(self, row: Row) -> int | None:
        """The index of a row with these ids. The sampler's draw is out of sight, so the rows of the
        same length are collated again."""
        wanted = _attended_ids(row)
        is_like = np.abs(self.lengths - max(map(len, wanted))) <= 1
        candidates = np.unique(self.measured.indexes[is_like])[:_MOST_ROWS_SEARCHED]
        with self.examples.undisturbed():
            for index in candidates.tolist():
                if wanted in map(_attended_ids, self.examples.batch([index]).rows):
                    return int(index)
        return None


def _attended_ids(row: Row) -> list[list[int]]:
    found = []
    for sequence in row.sequences:
        ids = sequence.tokens["input_ids"]
        mask = sequence.tokens.get("attention_mask", torch.ones_like(ids))
        found.append(ids[mask != 0].tolist())
    return found


@dataclass(frozen=True)
class TrainerRows:
    facts: TrainerFacts
    # None for a stream, and for a trainer that only evaluates.
    train: SplitRows | None
    # Without the streams among the evaluation sets.
    evaluation: list[SplitRows]
    # The examples of one optimizer step on one rank.
    rows_per_step: int
    # Whether every dataset of the trainer is among `splits`.
    is_complete: bool
    has_padding_labels: bool

    @property
    def splits(self) -> list[SplitRows]:
        return [self.train, *self.evaluation] if self.train else self.evaluation

    @property
    def least_budget(self) -> int:
        """The cost of the longest row."""
        return max(int(split.costs.max()) for split in self.splits)


def measure_rows(trainer: Any) -> TrainerRows:
    """Measure a trainer's training and evaluation rows. Neither the trainer nor the random state
    changes. Raises for inputs that `limit` doesn't know."""
    args, facts = trainer.args, TrainerFacts.of(trainer)
    padding_labels = PaddingLabels(facts)

    def split(
        name: str, make_loader: Callable[[], Any], batch_size: int, most_examples: int
    ) -> SplitRows | None:
        try:
            loader = make_loader()
        except ValueError as error:  # as for a dataset that isn't tokenized
            raise DataprepError(f"The trainer can't load its {name}: {error}") from None
        examples = Examples.of(loader, batch_size, facts, padding_labels, args.device)
        if examples is None:
            return None
        return SplitRows(name, examples, lengths.measure(examples), most_examples)

    train, evaluation = None, []
    batch_size, eval_size = args.per_device_train_batch_size, args.per_device_eval_batch_size
    rows_per_step = batch_size * args.gradient_accumulation_steps
    with isolation.unrecorded(trainer), isolation.keeping_attributes(trainer.accelerator):
        if trainer.train_dataset is not None:
            train = split("train_dataset", trainer.get_train_dataloader, batch_size, rows_per_step)
        if isinstance(trainer.eval_dataset, dict):
            for key in trainer.eval_dataset:
                loader = partial(trainer.get_eval_dataloader, key)
                evaluation.append(split(f'eval_dataset["{key}"]', loader, eval_size, eval_size))
        elif trainer.eval_dataset is not None:
            loader = trainer.get_eval_dataloader
            evaluation.append(split("eval_dataset", loader, eval_size, eval_size))
    measured = [rows for rows in evaluation if rows]
    has_train = train is not None or trainer.train_dataset is None
    is_complete = has_train and len(measured) == len(evaluation) and bool(train or measured)
    found = padding_labels.were_found
    return TrainerRows(facts, train, measured, rows_per_step, is_complete, found)
