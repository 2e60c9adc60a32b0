"""The plan: a pure function of the stored lengths and the batching options."""

from collections.abc import Iterator, Mapping
from typing import Any

from dataprep.core.aliases import Json
from dataprep.core.ragged import Ints
from dataprep.errors import DataprepError, UsageError
from dataprep.options import BatchOptions
from dataprep.planning.schedule import Schedule
from dataprep.planning.shapes import BatchShape, Budget, Shapes, batch_cost

FIXED_BATCH_ROWS = 8
# Model types whose examples see each other in a packed row, whatever `position_ids` says.
_LEAKING_MODELS = ("bloom", "mpt", "mamba", "falcon_mamba", "lfm2", "qwen3_5", "qwen3_next", "rwkv")
Lengths = tuple[Ints, Ints | None]


def check_packable(model_type: str | None, is_seq2seq: bool) -> None:
    if is_seq2seq:
        raise UsageError("--pack is for causal models: a seq2seq row holds one pair. Leave it out.")
    if (model_type or "").startswith(_LEAKING_MODELS):
        raise DataprepError(
            f"In a {model_type} model, packed examples would see each other. Leave out --pack."
        )


def budget_for(options: BatchOptions, max_len: int, max_target_len: int | None) -> Budget:
    default = batch_cost(options.batch_size or 1, max_len, max_target_len or 0)
    return Budget(
        max_tokens=options.max_tokens or default,
        max_rows=options.batch_size,
        multiple=options.pad_to_multiple_of,
        max_len=max_len,
        max_target_len=max_target_len,
    )


class Plan:
    """The batches that training will see. Their shapes hold for every seed and epoch.

    Attributes:
        max_tokens: The cap on rows × padded length.
        worst_batch: The costliest batch of either split; among equals, the longest.
        longest_batch: The batch of the greatest length.
        fixed_batch_bound: The worst case under another sampler with a fixed batch size.
        batches: Training batches in an epoch, over all ranks.
        padding_fraction: The share of training tokens that are padding.
    """

    def __init__(
        self, splits: Mapping[str, Lengths], options: BatchOptions, budget: Budget
    ) -> None:
        self._options, self._budget = options, budget
        self._schedules = {
            split: Schedule(
                *lengths,
                budget,
                world_size=options.world_size,
                pack=options.pack and split == "train",
                for_evaluation=split != "train",
            )
            for split, lengths in splits.items()
        }
        train = self._schedules["train"]
        self._shapes = Shapes.joined([own.shapes for own in self._schedules.values()])
        self.max_tokens = budget.max_tokens
        self.worst_batch = self._shapes[self._shapes.heaviest(1)[0]]
        self.longest_batch = self._shapes[self._shapes.longest(1)[0]]
        longest = (
            max(0 if own[side] is None else int(own[side].max()) for own in splits.values())  # type: ignore[union-attr]
            for side in (0, 1)
        )
        self.fixed_batch_bound = BatchShape(
            options.batch_size or FIXED_BATCH_ROWS, *map(int, budget.pad(*longest))
        )
        self.batches = len(train)
        self.padding_fraction = 1 - train.real_tokens / int(train.shapes.tokens.sum())

    def rows(self, split: str = "train", epoch: int = 0) -> Iterator[list[Any]]:
        """Each batch's indexes into `dataset(split)`, in the order of a default loader, with the
        ranks in turn. With packing, a batch is a list of packed rows, each a list of indexes."""
        batches = self._schedules[split].epoch(self._options.seed, epoch)
        return (batches[index] for index in range(len(batches)))

    def to_dict(self) -> Json:
        train = self._schedules["train"]
        steps = self.batches // self._options.world_size
        return {
            "max_tokens": self.max_tokens,
            "batches": self.batches,
            "padding_fraction": self.padding_fraction,
            "worst_batch": self.worst_batch.to_dict(),
            "longest_batch": self.longest_batch.to_dict(),
            "fixed_batch_bound": self.fixed_batch_bound.to_dict(),
            "world_size": self._options.world_size,
            "pack": self._options.pack,
            "steps_per_epoch": steps,
            "rows_per_step": train.examples / steps,
            "repeated_rows": train.repeated,
        }

    def __repr__(self) -> str:
        return (
            f"<Plan: {self.batches:,} batches under {self.max_tokens:,} tokens, "
            f"the worst {self.worst_batch}, {self.padding_fraction:.1%} padding>"
        )
