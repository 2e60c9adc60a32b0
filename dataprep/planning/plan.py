"""The plan: a pure function of the stored lengths and the batching options."""

from collections.abc import Mapping

from dataprep.core.aliases import Json
from dataprep.core.ragged import Ints
from dataprep.errors import DataprepError, UsageError
from dataprep.options import BatchOptions
from dataprep.planning.schedule import Schedule
from dataprep.planning.shapes import BatchShape, Budget, Shapes, batch_cost

FIXED_BATCH_ROWS = 8
# Model types whose examples see each other in a packed row, whatever `position_ids` says.
_LEAKING_MODELS = ("bloom", "mpt", "mamba", "falcon_mamba", "lfm2", "qwen3_5", "qwen3_next", "rwkv")
# A split's stored lengths and, for seq2seq, its target lengths.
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


class BatchPlan:
    """The schedule of each split, and the figures that the public `Plan` describes."""

    def __init__(
        self, splits: Mapping[str, Lengths], options: BatchOptions, budget: Budget
    ) -> None:
        self.options, self.budget = options, budget
        self.schedules = {
            split: Schedule(
                *lengths,
                budget,
                world_size=options.world_size,
                pack=options.pack and split == "train",
                for_evaluation=split != "train",
            )
            for split, lengths in splits.items()
        }
        train = self.schedules["train"]
        self.shapes = Shapes.joined([schedule.shapes for schedule in self.schedules.values()])
        self.worst_batch = self.shapes.worst
        self.longest_batch = self.shapes[self.shapes.longest(1)[0]]
        longest = (
            max(0 if lengths is None else int(lengths.max()) for lengths in side)
            for side in zip(*splits.values(), strict=True)
        )
        self.fixed_batch_bound = BatchShape(
            options.batch_size or FIXED_BATCH_ROWS, *map(int, budget.pad(*longest))
        )
        self.batches = len(train)
        self.padding_fraction = 1 - train.real_tokens / int(train.shapes.tokens.sum())

    def to_dict(self) -> Json:
        train = self.schedules["train"]
        steps = self.batches // self.options.world_size
        return {
            "max_tokens": self.budget.max_tokens,
            "batches": self.batches,
            "padding_fraction": self.padding_fraction,
            "worst_batch": self.worst_batch.to_dict(),
            "longest_batch": self.longest_batch.to_dict(),
            "fixed_batch_bound": self.fixed_batch_bound.to_dict(),
            "world_size": self.options.world_size,
            "pack": bool(self.options.pack),
            "steps_per_epoch": steps,
            "rows_per_step": train.examples / steps,
            "repeated_rows": train.repeated,
        }
