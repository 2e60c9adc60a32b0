"""The DataLoader for hand-written loops."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader

from dataprep.core.arguments import checked
from dataprep.errors import DataprepError, UsageError
from dataprep.training.feed import Feed
from dataprep.training.padding import Batch

_FIXED_BY_THE_PLAN = ("shuffle", "sampler", "batch_sampler", "collate_fn", "drop_last", "in_order")


class _RowSampler:
    """Runs in the main process, and hands each worker the rows of a batch."""

    def __init__(self, feed: Feed, rank: int) -> None:
        self.feed, self.rank = feed, rank
        self.epoch = self.start = 0

    def __len__(self) -> int:
        return len(self.feed.schedule) // self.feed.schedule.world_size

    def __iter__(self) -> Iterator[list[Any]]:
        epoch, world_size = self.feed.epoch(self.epoch), self.feed.schedule.world_size
        first = self.start * world_size + self.rank
        return (epoch[index] for index in range(first, len(epoch), world_size))


def _identity(batch: Batch) -> Batch:
    return batch


class Loader(DataLoader):
    """Yields this rank's batches of one epoch, and then moves on to the next epoch."""

    def __init__(self, feed: Feed, rank: int, **options: Any) -> None:
        if fixed := [name for name in _FIXED_BY_THE_PLAN if name in options]:
            raise UsageError(f"The plan decides the batches and their order. Leave out {fixed[0]}.")
        self._feed, self._row_sampler = feed, _RowSampler(feed, rank)
        self._batches_done = self._resume_at = 0
        self._device: Any = None
        # Without its own generator, DataLoader would advance the global one, which dropout uses.
        options.setdefault("generator", torch.Generator().manual_seed(feed.seed))
        super().__init__(
            feed.maker, batch_size=None, sampler=self._row_sampler, collate_fn=_identity, **options
        )

    @property
    def epoch(self) -> int:
        return self._row_sampler.epoch

    @checked
    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A state loaded for that epoch stays in force."""
        if epoch != self.epoch:
            self._row_sampler.epoch, self._batches_done, self._resume_at = epoch, 0, 0

    def __iter__(self) -> Iterator[Batch]:
        yield from self._batches()
        self.set_epoch(self.epoch + 1)

    def _batches(self) -> Iterator[Batch]:
        self._row_sampler.start = self._batches_done = self._resume_at
        self._resume_at = 0
        for batch in super().__iter__():
            self._batches_done += 1
            if self._device is not None:
                batch = {name: tensor.to(self._device) for name, tensor in batch.items()}
            yield batch

    def steps(self) -> Iterator[list[tuple[Batch, float]]]:
        """One epoch as optimizer steps, each a list of `accumulation` (batch, weight) pairs.

        Backpropagating each batch's mean loss times its weight gives the gradient of one big
        batch of all ranks' tokens, given that the ranks' gradients are averaged, as DDP does.
        """
        feed, world_size = self._feed, self._feed.schedule.world_size
        epoch, batches = feed.epoch(self.epoch), self._batches()
        for first in range(self._resume_at, len(self), feed.accumulation):
            last = min(first + feed.accumulation, len(self))
            # Every rank can count the others' tokens from the plan, so none has to wait.
            counts = [
                feed.maker.trained_tokens(epoch[i])
                for i in range(first * world_size, last * world_size)
            ]
            of_this_rank = counts[self._row_sampler.rank :: world_size]
            yield [(next(batches), count * world_size / sum(counts)) for count in of_this_rank]
        next(batches, None)  # lets the workers end
        self.set_epoch(self.epoch + 1)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is. It is the same on every rank, and counts no prefetched batch."""
        return {"plan": self._feed.fingerprint, "epoch": self.epoch, "batches": self._batches_done}

    @checked
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("plan") != self._feed.fingerprint:
            raise DataprepError(
                "This state is from another dataset or plan, so it would skip or repeat rows. Use "
                "the same folder, batching options, accumulation, seed and world size as before."
            )
        self._row_sampler.epoch = state["epoch"]
        self._batches_done = self._resume_at = state["batches"]

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`accelerator.prepare` reads this. If it is true, accelerate neither shards the loader
        again nor moves its batches to the device, so from here on the loader moves them itself."""
        from accelerate import PartialState

        state, world_size = PartialState(), self._feed.schedule.world_size
        if (state.process_index, state.num_processes) != (self._row_sampler.rank, world_size):
            raise DataprepError(
                f"The loader is rank {self._row_sampler.rank} of {world_size}, but accelerate is "
                f"{state.process_index} of {state.num_processes}. Make the loader after the "
                "Accelerator, and without rank and world_size."
            )
        self._device = state.device
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        """Does nothing. accelerate sets this attribute on everything that it prepares."""
