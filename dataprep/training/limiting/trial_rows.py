"""Make small rows from a step's own, on which a loss shows how it weighs its rows."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.training.limiting.batches import LABEL_KEYS, Batch, Layout, Row, Sequence
from dataprep.training.limiting.cutting import from_every_rank
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.trainers import config_of

_ROWS = 4
_SHORTEST_WIDTH = 4
# A preference loss sums the log-probabilities of a whole answer, and their rounding errors too.
_WIDEST_PAIR = 64
_FEW_TOKENS = 2


@dataclass(frozen=True)
class Trial:
    """Four rows, of which two fit the budget when they are padded to these widths. The first and
    the last are as the collator made them, if they fit. The two between have few trained tokens."""

    rows: list[Row]
    layout: Layout
    width: int
    target_width: int
    keeps_padding: bool

    def padded(self, rows: list[Row]) -> Piece:
        width = 2 * self.width if self.layout.is_packed else self.width
        return Piece(rows, self.layout, width, self.target_width)

    def unpadded(self, row: Row) -> Piece:
        return Piece([row], self.layout, row.length, row.target_length)


def make_trial(trainer: Any, batches: list[Batch], max_tokens: int) -> Trial:
    """The same on every rank, so that all ranks come to the same verdict."""
    own = _from_batches(batches, max_tokens, getattr(config_of(trainer), "num_labels", 1))
    first = from_every_rank(trainer, own)[0]
    return replace(first, layout=replace(first.layout, device=own.layout.device))


def _from_batches(batches: list[Batch], max_tokens: int, classes: int) -> Trial:
    keeping = [batch for batch in batches if batch.keeps_padding]
    batch = keeping[0] if keeping else max(batches, key=lambda batch: batch.layout.pads_left)
    rows = batch.rows if keeping else [row for batch in batches for row in batch.rows]
    shortest = sorted(rows, key=lambda row: (_is_untrained(row), row.length + row.target_length))
    chosen = [shortest[number % len(shortest)] for number in range(_ROWS)]

    width, target_width = batch.width, batch.target_width
    if not keeping:
        # No wider than the step's own rows, since the model may have no more positions.
        width = min(max(row.length for row in rows), 2 * max(row.length for row in chosen))
        target_width = max(row.target_length for row in rows)
    sequences = len(chosen[0].sequences)
    if batch.layout.is_packed:
        width //= 2
    if "completion_mask" in batch.layout.keys or sequences > 1:
        width = min(width, _WIDEST_PAIR)
    scale = min(1, max_tokens / (2 * sequences * (width + target_width) or 1))
    width = max(int(width * scale), _SHORTEST_WIDTH)
    if target_width:
        target_width = max(int(target_width * scale), _SHORTEST_WIDTH)

    # A quarter of each width is left for padding, to see whether the loss depends on it.
    longest = (width, target_width) if keeping else (width * 3 // 4, target_width * 3 // 4)
    made = []
    for number, row in enumerate(chosen):
        row = cropped(row, *longest)
        if number in (1, 2):
            row = _with_few_tokens(row, may_crop=not keeping)
        made.append(_with_other_values(with_a_label(row), number, classes))
    return Trial(made, batch.layout, width, target_width, bool(keeping))


def _is_untrained(row: Row) -> bool:
    return row.labels is not None and bool((row.labels[1:] == IGNORED_LABEL).all())


def cropped(row: Row, length: int, target_length: int) -> Row:
    """A copy with the end of each sequence, where its answer is, and the start of the target."""
    sequences = []
    for sequence in row.sequences:
        end = len(sequence)
        if "attention_mask" in sequence.tokens and sequence.tokens["attention_mask"].any():
            last_attended = int(sequence.tokens["attention_mask"].nonzero().max())
            end = min(end, max(last_attended + 1, length))
        start = max(end - length, 0)
        tokens = {key: vector[start:end].clone() for key, vector in sequence.tokens.items()}
        if "position_ids" in tokens:
            tokens["position_ids"] = sequence.tokens["position_ids"][: end - start].clone()
        sequences.append(Sequence(tokens))
    targets = {key: vector[:target_length].clone() for key, vector in row.targets.items()}
    return replace(row, sequences=tuple(sequences), targets=targets)


def with_a_label(row: Row) -> Row:
    """Changes a row that `cropped` has copied. A mean over no tokens is NaN, which even a weight of
    0 would not remove."""
    if _is_untrained(row):
        row.labels[-1] = 0
    return row


def _with_few_tokens(row: Row, may_crop: bool) -> Row:
    """Changes a row that `cropped` has copied. The first label stays, which tells a loss that
    shifts its labels from one that doesn't."""
    has_marks = False
    for inputs in (row.targets, *(sequence.tokens for sequence in row.sequences)):
        for key in inputs.keys() & {*LABEL_KEYS, "completion_mask"}:
            untrained = 0 if key == "completion_mask" else IGNORED_LABEL
            trained = (inputs[key][1:] != untrained).nonzero().flatten() + 1
            inputs[key][trained[:-_FEW_TOKENS]] = untrained
            has_marks = True
    if has_marks or not may_crop:
        return row
    return cropped(row, max(row.length // 2, _FEW_TOKENS), row.target_length)


def _with_other_values(row: Row, number: int, classes: int) -> Row:
    """Give the rows different classes and weights. A loss that divides by the sum of its rows'
    weights looks like a plain mean on rows that are all alike."""
    values = dict(row.values)
    for key, value in values.items():
        if not torch.is_tensor(value):
            continue
        if value.dtype == torch.bool:
            values[key] = torch.full_like(value, number % 2)
        elif value.is_floating_point():
            values[key] = value * (1 - number / 8)
        elif key == "labels" and value.ndim == 1 and classes > 1:
            values[key] = torch.full_like(value, (0, classes - 1, 1, classes // 2 - 1)[number])
    return replace(row, values=values)
