"""What training and evaluation share under `limit`: the cap, the measured rows, and what is said
of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dataprep.support.wording import counted
from dataprep.training.limiting.cutting import Cap, Cutter, pass_cost
from dataprep.training.limiting.padding_labels import PaddingLabels
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.side_metrics import SideMetrics
from dataprep.training.limiting.trainer_rows import SplitRows, TrainerRows
from dataprep.training.trainer.saying import say

_ROWS_NAMED = 8


class Limits:
    def __init__(self, trainer: Any, max_tokens: int, rows: TrainerRows) -> None:
        """Raises if a row can't fit."""
        for split in rows.splits:
            split.check_rows_fit(max_tokens)
        self.trainer, self.rows, self.facts = trainer, rows, rows.facts
        self.cap = Cap(max_tokens, rows.facts)
        self.side_metrics = SideMetrics(trainer, rows.facts)
        self._padding_labels = PaddingLabels(rows.facts, rows.has_padding_labels)

    def cutter(self) -> Cutter:
        return Cutter(self.cap, pass_cost(self.trainer, self.cap.max_tokens))

    def describe(self) -> None:
        max_tokens = self.cap.max_tokens
        for split in self.rows.splits:
            worst, stock = split.piece_shapes(max_tokens)[0], split.stock_shapes()[0]
            say(
                f"The longest row of {split.name} is row {split.longest_row}, with "
                f"{split.costs.max():,} tokens. The worst batch is {worst} = {worst.tokens:,} "
                f"tokens under max_tokens={max_tokens}, and {stock} = {stock.tokens:,} without it."
            )
        if not self.rows.is_complete:
            say(
                f"No batch will pass {max_tokens:,} tokens. A stream can't be measured, so a "
                "longer row stops the run only when it comes."
            )
        if self.rows.has_padding_labels:
            _say_that_padding_has_labels()

    def without_padding_labels(self, inputs: Any) -> Any:
        were_found = self._padding_labels.were_found
        inputs = self._padding_labels.masked(inputs)
        if self._padding_labels.were_found and not were_found:
            _say_that_padding_has_labels()
        return inputs

    @contextmanager
    def naming_the_piece(self, piece: Piece, when: str, splits: list[SplitRows]) -> Iterator[None]:
        """Add the piece's shape and rows, and the budget to try, to an out-of-memory error."""
        try:
            yield
        except torch.OutOfMemoryError as error:
            shape = piece.shape
            error.add_note(
                f"dataprep: {when}, in a batch of {shape} = {shape.tokens:,} tokens, with "
                f"{_named_rows(piece, splits)}. {self._advice(piece)}"
            )
            raise

    def _advice(self, piece: Piece) -> str:
        longest = max(row.length + row.target_length for row in piece.rows)
        least = self.facts.sequences * longest
        if self.rows.splits:
            least = max(least, self.rows.least_budget)
        tokens = piece.shape.tokens
        if tokens <= least or (len(piece.rows) == 1 and not self.facts.is_seq2seq):
            return (
                f"No budget helps, since the longest row costs {least:,} tokens. Truncate the "
                "rows, or save memory with gradient checkpointing or an adapter."
            )
        return (
            f"Try max_tokens={max(least, tokens * 3 // 4)}. A checkpoint resumes under any budget."
        )


def _named_rows(piece: Piece, splits: list[SplitRows]) -> str:
    rows = list({id(row): row for row in piece.rows}.values())
    others = len(rows) - _ROWS_NAMED
    more = f" and {counted(others, 'other')}" if others > 0 else ""
    rows = rows[:_ROWS_NAMED]
    for split in splits:
        indexes = [index for row in rows if (index := split.index_of(row)) is not None]
        if len(indexes) == len(rows):
            return f"the rows {indexes}{more} of {split.name}"
    starts = [row.sequences[0].tokens["input_ids"][:8].tolist() for row in rows]
    return f"the rows whose ids begin {', '.join(map(str, starts))}{more}"


def _say_that_padding_has_labels() -> None:
    say(
        "The labels cover the padding, which trains the model to write pad tokens. They are now "
        "masked, so the loss differs from that of a run without limit. The first EOS after each "
        "row is still trained."
    )
