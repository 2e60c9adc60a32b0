"""The DataLoader for hand-written loops."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from dataprep.errors import DataprepError, UsageError
from dataprep.options.checking import checked
from dataprep.planning.epoch import PlannedBatch, batches_of
from dataprep.training.loader.feed import Feed
from dataprep.training.loader.padding import Batch

_FIXED_BY_THE_PLAN = ("shuffle", "sampler", "batch_sampler", "collate_fn", "drop_last", "in_order")


class _RowSampler(DistributedSampler):
    """Runs in the main process, hands each worker a batch's rows, and keeps the loader's place.

    It takes nothing from its base class but the name, which tells Lightning not to shard it again.
    """

    def __init__(self, feed: Feed, rank: int) -> None:
        self.feed, self.rank, self.num_replicas = feed, rank, feed.schedule.world_size
        # The batches of this epoch that are done, and the batch at which the next pass begins.
        self.epoch = self.done = self.resume_at = 0

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch or self._has_ended_a_pass:
            self.epoch, self.done, self.resume_at = epoch, 0, 0

    @property
    def _has_ended_a_pass(self) -> bool:
        return self.done == len(self) and not self.resume_at

    def leave_finished_epoch(self) -> None:
        """A loop that counts its batches never asks for one more, so the end of a pass is told by
        the count, and not by the end of the iteration."""
        if self._has_ended_a_pass:
            self.set_epoch(self.epoch + 1)

    def __len__(self) -> int:
        return self.feed.batches_in(self.epoch) // self.num_replicas

    def __iter__(self) -> Iterator[PlannedBatch]:
        first = self.done * self.num_replicas + self.rank
        return batches_of(self.feed.epoch(self.epoch), first, self.num_replicas)


def _identity(batch: Batch) -> Batch:
    return batch


class Loader(DataLoader):
    """Yields this rank's batches of one epoch, and then moves on to the next epoch."""

    def __init__(
        self, feed: Feed, rank: int, late_checks: list[Callable[[], object]], **options: Any
    ) -> None:
        """`late_checks` run before the first batch, when the model has its adapters and device."""
        if fixed := [name for name in _FIXED_BY_THE_PLAN if name in options]:
            raise UsageError(f"The plan decides the batches and their order. Leave out {fixed[0]}.")
        self._feed, self._row_sampler = feed, _RowSampler(feed, rank)
        self._device: Any = None
        self._late_checks = late_checks
        # Without its own generator, DataLoader would advance the global one, which dropout uses.
        options.setdefault("generator", torch.Generator().manual_seed(feed.options.shuffle_seed))
        super().__init__(
            feed.maker, batch_size=None, sampler=self._row_sampler, collate_fn=_identity, **options
        )
        # accelerate fills DeepSpeed's "auto" batch size from this. DataLoader forbids setting it.
        object.__setattr__(self, "batch_size", 1)

    @property
    def steps_per_epoch(self) -> int:
        """How many optimizer steps `steps()` gives, in every epoch and on every rank."""
        return len(self._feed.epoch(self.epoch).step_edges) - 1

    @property
    def epoch(self) -> int:
        return self._row_sampler.epoch

    @checked
    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A state loaded for that epoch stays in force."""
        self._row_sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[Batch]:
        if not self._feed.may_step_after_each_batch:
            raise DataprepError(
                "With rows_per_step, a step is several batches, each with its weight, so a step "
                "after each batch would be wrong. Train on loader.steps(), or make the loader with "
                'rows_per_step="fill".'
            )
        self._row_sampler.leave_finished_epoch()
        return self._batches()

    def _batches(self) -> Iterator[Batch]:
        for check in self._late_checks:
            check()
        self._late_checks = []
        sampler = self._row_sampler
        sampler.done, sampler.resume_at = sampler.resume_at, 0
        try:
            for batch in super().__iter__():
                sampler.done += 1
                if self._device is not None:
                    batch = {name: tensor.to(self._device) for name, tensor in batch.items()}
                yield batch
        finally:
            sampler.leave_finished_epoch()

    def steps(self) -> Iterator[list[tuple[Batch, float]]]:
        """One epoch as optimizer steps, each a list of (batch, weight) pairs.

        Backpropagating each batch's mean loss times its weight gives the gradient of one big
        batch of all ranks' tokens, given that the ranks' gradients are averaged, as DDP does.
        """
        self._row_sampler.leave_finished_epoch()
        feed, world_size = self._feed, self._feed.schedule.world_size
        epoch, batches = feed.epoch(self.epoch), self._batches()
        start = self._row_sampler.resume_at * world_size
        for first, last in pairwise([start, *epoch.step_edges[epoch.step_edges > start]]):
            # Every rank can count the others' tokens from the plan, so none has to wait.
            counts = [feed.maker.trained_tokens(epoch[index]) for index in range(first, last)]
            of_this_rank = counts[self._row_sampler.rank :: world_size]
            yield [(next(batches), count * world_size / sum(counts)) for count in of_this_rank]
        next(batches, None)  # lets the workers end, and moves on to the next epoch

    def state_dict(self) -> dict[str, Any]:
        """The loader's place, which is the same on every rank and counts no prefetched batch."""
        feed = self._feed
        done = self._row_sampler.done
        state = {"plan": feed.fingerprint, "epoch": self.epoch, "batches": done}
        if feed.has_random_steps:
            edges = feed.epoch(self.epoch).step_edges
            for steps in np.flatnonzero(edges == done * feed.schedule.world_size).tolist():
                state |= {"step_order": feed.step_order, "steps": steps}
        return state

    @checked
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        feed = self._feed
        if state.get("step_order") == feed.step_order:  # the same steps, however they are cut
            edges = feed.epoch(state["epoch"]).step_edges
            done = int(edges[state["steps"]]) // feed.schedule.world_size
        elif state.get("plan") == feed.fingerprint:
            done = state["batches"]
        else:
            raise DataprepError(
                "This state is from another dataset or plan, so it would skip or repeat rows. Use "
                "the same folder, batching options, accumulation, seed and world size as before."
            )
        self._row_sampler.epoch = state["epoch"]
        self._row_sampler.done = self._row_sampler.resume_at = done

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
