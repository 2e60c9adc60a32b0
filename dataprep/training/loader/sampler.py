"""A batch sampler with a token budget, over any lengths."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dataprep.core.ragged import Ints
from dataprep.errors import DataprepError, UsageError
from dataprep.options.checking import checked
from dataprep.options.declarations import BatchOptions
from dataprep.planning.epoch import batches_of
from dataprep.planning.plan import budget_for
from dataprep.planning.schedule import FilledSchedule
from dataprep.support.processes import launcher_rank


def resolve_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    launched_rank, launched_size = launcher_rank()
    world_size = launched_size if world_size is None else world_size
    if rank is None:
        if world_size not in (1, launched_size):
            raise UsageError(
                f"world_size is {world_size}, but no launcher says which rank this is. Pass rank."
            )
        rank = launched_rank if world_size > 1 else 0
    if not 0 <= rank < world_size:
        raise UsageError(
            f"rank is {rank} and world_size {world_size}. Give a rank from 0 to world_size - 1."
        )
    return rank, world_size


def check_launched_as(rank: int, world_size: int) -> None:
    """For ranks that were taken from the launcher. Lightning starts its processes only in `fit`, so
    an earlier loader would give every process the same rows."""
    if (launched := launcher_rank()) != (rank, world_size):
        raise DataprepError(
            f"The loader was made as rank {rank} of {world_size}, but this process is now rank "
            f"{launched[0]} of {launched[1]}. Make the loader after the processes have started: "
            "in Lightning, in train_dataloader(). Or pass rank and world_size."
        )


def _as_lengths(values: Any, name: str) -> Ints:
    lengths = np.asarray(values)
    if lengths.ndim != 1 or not len(lengths) or lengths.dtype.kind not in "iu" or lengths.min() < 1:
        raise UsageError(
            f"{name} must be a sequence of whole numbers of at least 1, one for each row."
        )
    return lengths.astype(np.int64)


class TokenBudgetSampler:
    """Yields lists of row indexes, such that rows × padded length is never over `max_tokens`.

    Pass it to a `DataLoader` as `batch_sampler`, with a `Collator` that has the same `max_tokens`,
    `pad_to_multiple_of` and `max_len`. Call `set_epoch` for a new order, as Lightning and
    accelerate do. With `target_lengths`, a row costs its padded source and target together. `rank`
    and `world_size` default to the launcher's; under `accelerator.prepare`, which shards for
    itself, pass `world_size=1`.

    Attributes:
        worst_batch: The costliest batch, the same for every seed and epoch.
    """

    @checked
    def __init__(
        self,
        lengths: Any,
        *,
        max_tokens: int,
        target_lengths: Any = None,
        batch_size: int | None = None,
        pad_to_multiple_of: int = 8,
        max_len: int | None = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        worst_first: bool = True,
    ) -> None:
        options = BatchOptions(
            max_tokens=max_tokens,
            batch_size=batch_size,
            pad_to_multiple_of=pad_to_multiple_of,
            seed=seed,
        )
        lengths = _as_lengths(lengths, "lengths")
        targets = None if target_lengths is None else _as_lengths(target_lengths, "target_lengths")
        if targets is not None and len(targets) != len(lengths):
            raise UsageError(
                f"{len(lengths)} lengths but {len(targets)} target_lengths. Give one a row."
            )
        self._rank, world_size = resolve_rank(rank, world_size)
        limit = max_len or max_tokens
        budget = budget_for(options, limit, limit)
        self._schedule = FilledSchedule(lengths, targets, budget, world_size=world_size)
        self._seed, self._worst_first, self._epoch = seed, worst_first, 0
        self.worst_batch = self._schedule.shapes.worst

    @checked
    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    @property
    def sampler(self) -> "TokenBudgetSampler":
        """Lightning calls `set_epoch` on a batch sampler's `sampler`, and never on itself."""
        return self

    def __len__(self) -> int:
        return len(self._schedule) // self._schedule.world_size

    def __iter__(self) -> Iterator[list[int]]:
        epoch = self._schedule.epoch(self._seed, self._epoch, worst_first=self._worst_first)
        for batch in batches_of(epoch, self._rank, self._schedule.world_size):
            yield batch.rows
