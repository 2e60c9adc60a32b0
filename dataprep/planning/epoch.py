"""What a schedule gives for one pass over the rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from dataprep.core.ragged import Ints


class PlannedBatch(NamedTuple):
    """A batch before its rows are read."""

    # Indexes of examples. With packing, a list of them for each packed row.
    rows: list[Any]
    # The least length and target length to pad to.
    pad_to: tuple[int, int] = (0, 0)
    # A filler only keeps the ranks, or Trainer's count, in step. It must add nothing to the loss.
    is_filler: bool = False

    @property
    def is_packed(self) -> bool:
        return isinstance(self.rows[0], list)

    @property
    def examples(self) -> list[int]:
        return [index for row in self.rows for index in row] if self.is_packed else self.rows


class Epoch(Protocol):
    """The batches of all ranks in turn: rank r takes every `world_size`-th, from batch r on."""

    @property
    def step_edges(self) -> Ints:
        """The batch at which each optimizer step starts, and then the number of batches."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> PlannedBatch: ...


def batches_of(epoch: Epoch, rank: int = 0, world_size: int = 1) -> Iterator[PlannedBatch]:
    return (epoch[index] for index in range(rank, len(epoch), world_size))
