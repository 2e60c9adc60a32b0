"""Pad rows into a piece, which is what goes through the model in the place of a batch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.planning.shapes import BatchShape
from dataprep.training.limiting.batches import BOUNDARY_KEYS, LABEL_KEYS, Layout, Row, Sequence


class Placement(NamedTuple):
    """Where a sequence lies in a piece's tensors."""

    row: Row
    sequence: Sequence
    line: int
    column: int


@dataclass(frozen=True)
class Piece:
    """Rows that go through the model at once."""

    rows: list[Row]
    layout: Layout
    width: int
    target_width: int = 0

    @property
    def shape(self) -> BatchShape:
        """The shape of the tensors, so a pair counts as two rows."""
        lines = 1 if self.layout.is_packed else len(self.rows) * len(self.rows[0].sequences)
        return BatchShape(lines, self.width, self.target_width)

    def placements(self) -> list[Placement]:
        found: list[Placement] = []
        packed = 0
        for half in range(len(self.rows[0].sequences)):
            for row in self.rows:
                sequence = row.sequences[half]
                if self.layout.is_packed:
                    found.append(Placement(row, sequence, 0, packed))
                    packed += len(sequence)
                else:
                    column = self.width - len(sequence) if self.layout.pads_left else 0
                    found.append(Placement(row, sequence, len(found), column))
        return found

    def inputs(self) -> Any:
        """The piece as the trainer's collator would have made it."""
        first, placements = self.rows[0], self.placements()
        inputs = {key: self._padded(key, placements) for key in first.sequences[0].tokens}
        inputs |= {key: self._padded_targets(key) for key in first.targets}
        inputs |= {key: self._stacked(key) for key in first.values}
        if self.layout.is_packed:
            self._mark_boundaries(inputs, placements)
        for key, value in inputs.items():
            if torch.is_tensor(value):
                inputs[key] = value.to(self.layout.device)
        return self.layout.container(inputs | self.layout.constants)

    def _fill(self, key: str) -> int:
        if key in LABEL_KEYS:
            return IGNORED_LABEL
        return self.layout.pad_id if key in ("input_ids", "decoder_input_ids") else 0

    def _padded(self, key: str, placements: list[Placement]) -> Any:
        like = placements[0].sequence.tokens[key]
        tensor = like.new_full((self.shape.rows, self.width), self._fill(key))
        for _, sequence, line, column in placements:
            tensor[line, column : column + len(sequence)] = sequence.tokens[key]
            if key == "labels" and column and not sequence.column and self.layout.shifts_labels:
                # No token came before this token in the original batch, so the label was unused.
                tensor[line, column] = IGNORED_LABEL
        return tensor

    def _padded_targets(self, key: str) -> Any:
        like = self.rows[0].targets[key]
        tensor = like.new_full((len(self.rows), self.target_width), self._fill(key))
        for line, row in enumerate(self.rows):
            tensor[line, : len(row.targets[key])] = row.targets[key]
        return tensor

    def _stacked(self, key: str) -> Any:
        like = self.rows[0].values[key]
        items = [row.values[key][half] for half in range(len(like)) for row in self.rows]
        return torch.stack(items) if torch.is_tensor(like) else items

    def _mark_boundaries(self, inputs: dict[str, Any], placements: list[Placement]) -> None:
        """The padding at the end is one more sequence."""
        lengths = [len(placement.sequence) for placement in placements]
        if padding := self.width - sum(lengths):
            inputs["position_ids"][0, -padding:] = torch.arange(padding)
            lengths.append(padding)
        edges = torch.tensor([0, *lengths]).cumsum(0).to(torch.int32)
        numbers = torch.arange(len(lengths), dtype=torch.int32).repeat_interleave(edges.diff())
        values = edges, edges, max(lengths), max(lengths), numbers[None]
        for key, value in zip(BOUNDARY_KEYS, values, strict=True):
            if key in self.layout.keys:
                inputs[key] = value
