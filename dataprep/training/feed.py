"""One split of a prepared folder as batches of tensors, for the DataLoader and for Trainer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dataprep.core.codes import IGNORED_LABEL
from dataprep.planning.plan import BatchPlan
from dataprep.planning.schedule import ORDER_VERSION, Epoch
from dataprep.planning.shapes import BatchShape, Shapes
from dataprep.store.files import fingerprint
from dataprep.store.folder import PreparedFolder
from dataprep.store.shards import ShardReader
from dataprep.training.compatibility import uses_flash_attention
from dataprep.training.padding import Batch, Padder


@dataclass(frozen=True)
class BatchMaker:
    """Makes a batch from its row indexes. It knows no epoch, so a worker's copy is never stale."""

    reader: ShardReader
    padder: Padder
    # Join packed rows into one, which flash attention needs to keep their examples apart.
    flatten: bool = False

    def __getitem__(self, rows: list[Any]) -> Batch:
        example = self.reader.example
        if isinstance(rows[0], list):
            return self.padder.pack([list(map(example, row)) for row in rows], self.flatten)
        return self.padder.pad(list(map(example, rows)))

    def trained_tokens(self, rows: list[Any]) -> int:
        """How many tokens the loss averages over. A causal row's first token is never predicted."""
        indexes = [i for row in rows for i in row] if isinstance(rows[0], list) else rows
        first = 0 if self.padder.is_seq2seq else 1
        labels = (self.reader.example(index)[1][first:] for index in indexes)
        return sum(int(np.count_nonzero(row != IGNORED_LABEL)) for row in labels)


class Feed:
    """The batches of one split, epoch by epoch. `model` may be None."""

    def __init__(
        self,
        folder: PreparedFolder,
        plan: BatchPlan,
        split: str,
        model: Any,
        accumulation: int,
        worst_first: bool,
    ) -> None:
        self.schedule, self.seed = plan.schedules[split], plan.options.seed
        self.accumulation, self.worst_first = accumulation, worst_first
        padder = Padder.for_folder(folder.manifest, plan.options.pad_to_multiple_of, model)
        flatten = model is not None and uses_flash_attention(model)
        # Now, so that damage stops a run before it starts, and no worker hashes the shards again.
        folder.check_shards(split)
        self.maker = BatchMaker(folder.shard_reader(split), padder, flatten)
        # A saved loader state carries this, and is refused under other data or another order.
        files = folder.manifest.files
        shards = [files[name] for name in files if name.endswith(".arrow")]
        options = replace(plan.options, max_tokens=plan.budget.max_tokens).non_defaults()
        order = [ORDER_VERSION, shards, split, options, accumulation, worst_first]
        self.fingerprint = fingerprint(order)
        self._latest: tuple[int, Epoch] | None = None

    def epoch(self, number: int) -> Epoch:
        if self._latest is None or self._latest[0] != number:
            epoch = self.schedule.epoch(self.seed, number, self.accumulation, self.worst_first)
            self._latest = number, epoch
        return self._latest[1]

    def worst_batches(self) -> list[tuple[BatchShape, Batch]]:
        """The heaviest and the longest batch. For seq2seq also those with the heaviest and the
        longest targets, since the logits grow with the targets alone."""
        shapes, epoch = self.schedule.shapes, self.epoch(0)
        targets = Shapes(shapes.rows, shapes.target_lengths, np.zeros_like(shapes.rows))
        views = [shapes, targets] if self.maker.padder.is_seq2seq else [shapes]
        chosen = dict.fromkeys(
            int(top(1)[0]) for view in views for top in (view.heaviest, view.longest)
        )
        places = np.argsort(epoch.order)
        return [(shapes[batch], self.maker[epoch[places[batch]]]) for batch in chosen]
