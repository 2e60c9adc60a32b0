"""Cut batches into pieces under the cap, with the cutter of `planning/step_cutting.py`."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from accelerate.utils import gather_object

from dataprep.core.ragged import Ints
from dataprep.errors import DataprepError
from dataprep.planning import step_cutting
from dataprep.planning.shapes import BatchShape, Budget, batch_cost, padded
from dataprep.planning.step_cutting import Bound
from dataprep.training.limiting.batches import Batch, Layout, Row
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.trainers import TrainerFacts, config_of
from dataprep.training.parallelism import is_sharded

Value = TypeVar("Value")
# Pieces are padded to this multiple, unless the collator has its own or they are packed.
_MULTIPLE = 8
# Without flash attention a packed row costs its length squared, so sequences are packed only up to
# this length, or that of the longest.
_LONGEST_DENSE_PACK = 2048
# One more pass costs as much as `least + scale / hidden_size**2` tokens. The first term is the
# traffic of the weights and their gradients. The second is the overhead of calling each layer,
# which a narrow model on a fast device feels most.
_PASS_COSTS = {"cpu": (32, 1e6), "accelerator": (256, 2e9)}
_USUAL_HIDDEN_SIZE = 1024


@dataclass(frozen=True)
class Cap:
    """The budget, and how a trainer's rows are padded under it. A length is that of a row's longest
    sequence, and a bound counts rows, so a pair is one."""

    max_tokens: int
    facts: TrainerFacts

    @property
    def per_sequence(self) -> int:
        """The budget for each half of a batch of pairs, and otherwise the whole."""
        return self.max_tokens // self.facts.sequences

    def pad(self, lengths: Ints, targets: Ints, widths: tuple[int, int]) -> tuple[Ints, Ints]:
        """Round up to the multiple, but never past the `widths` to which the collator pads, since
        the model may have no more positions. A row that fits only as it is stays so."""
        multiple = self.facts.collator_multiple or _MULTIPLE
        rounded = padded(lengths, multiple, widths[0])
        rounded_targets = padded(targets, multiple, widths[1])
        fits = rounded + rounded_targets <= self.per_sequence
        return np.where(fits, rounded, lengths), np.where(fits, rounded_targets, targets)

    def bound(self, padded_lengths: Ints, padded_targets: Ints, max_rows: int) -> Bound:
        budget = Budget(max_tokens=self.per_sequence, multiple=1)
        return Bound.around(padded_lengths, padded_targets, budget, max_rows)

    def packed_bound(self, longest: int, most_tokens: int) -> Bound:
        """One line of packed sequences, which have `most_tokens` between them."""
        multiple, capacity = self.facts.collator_multiple or 1, self.max_tokens
        if not self.facts.has_flash_attention:
            capacity = min(capacity, max(_LONGEST_DENSE_PACK, padded(longest, multiple, None)))
        capacity = min(capacity // multiple * multiple, padded(most_tokens, multiple, None))
        return Bound(BatchShape(1, int(max(capacity, longest))), max_rows=1)


def pass_cost(trainer: Any, max_tokens: int) -> float:
    """How many tokens of padding are worth one more forward and backward pass."""
    if is_sharded(trainer.model):
        return max_tokens  # each pass gathers all the weights, so the fewest pieces are best
    least, scale = _PASS_COSTS["cpu" if trainer.args.device.type == "cpu" else "accelerator"]
    hidden_size = getattr(config_of(trainer), "hidden_size", None) or _USUAL_HIDDEN_SIZE
    return float(least + scale / hidden_size**2)


@dataclass(frozen=True)
class Group:
    """Batches whose rows may share a piece."""

    batches: list[Batch]

    @property
    def rows(self) -> list[Row]:
        return [row for batch in self.batches for row in batch.rows]

    @property
    def widths(self) -> tuple[int, int]:
        width = max(batch.width for batch in self.batches)
        return width, max(batch.target_width for batch in self.batches)

    @property
    def layout(self) -> Layout:
        """A batch with no padding doesn't show its side, so one that pads on the left decides."""
        layouts = [batch.layout for batch in self.batches]
        return next((layout for layout in layouts if layout.pads_left), layouts[0])


@dataclass(frozen=True)
class Cutter:
    cap: Cap
    pass_cost: float
    # The bound from the dataset's lengths. If None, each group is bounded by its own rows.
    bound: Bound | None = None

    def cut(self, group: Group, rows: list[Row], at_least: int = 1) -> list[Piece]:
        """Pieces of these rows of the group: as many as are fastest, or `at_least` if that is more
        and there are rows enough."""
        lengths = np.array([row.length for row in rows])
        targets = np.array([row.target_length for row in rows])
        self._check_rows_fit(group, rows, batch_cost(self.cap.facts.sequences, lengths, targets))
        if group.layout.is_packed:
            return self._pack(group, rows, lengths, at_least)
        lengths, targets = self.cap.pad(lengths, targets, group.widths)
        bound = self.bound
        if bound is None or not bound.rows_that_fit(lengths, targets).all():
            bound = self.cap.bound(lengths, targets, len(rows))
        cost = self.pass_cost / self.cap.facts.sequences
        cut = step_cutting.cut(lengths, targets, bound, pass_cost=cost)
        if len(cut) < at_least:
            cut = step_cutting.cut(lengths, targets, bound, count=at_least, balance=True)
        return [
            Piece(
                [rows[place] for place in sorted(places)],
                group.layout,
                int(lengths[places].max()),
                int(targets[places].max()),
            )
            for places in cut
        ]

    def _pack(self, group: Group, rows: list[Row], lengths: Ints, at_least: int) -> list[Piece]:
        bound = self.bound
        if bound is None or lengths.max() > bound.worst.length:
            bound = self.cap.packed_bound(int(lengths.max()), int(lengths.sum()))
        capacity, pieces = bound.worst.length, []
        multiple = self.cap.facts.collator_multiple or 1
        for places in step_cutting.pack(lengths, capacity, at_least):
            width = int(padded(lengths[places].sum(), multiple, capacity))
            pieces.append(Piece([rows[place] for place in sorted(places)], group.layout, width))
        return pieces

    def _check_rows_fit(self, group: Group, rows: list[Row], costs: Ints) -> None:
        needed = int(costs.max())
        if needed <= self.cap.max_tokens:
            return
        cause, remedy = "", "truncate or drop the long rows"
        if group.batches[0].keeps_padding:
            cause = " with its padding, which must stay because the results depend on it"
            remedy = "pad the rows less, on the right, and with an attention_mask"
        ids = rows[int(costs.argmax())].sequences[0].tokens["input_ids"]
        raise DataprepError(
            f"max_tokens={self.cap.max_tokens} is below one row: the row whose ids begin "
            f"{ids[:8].tolist()} costs {needed:,} tokens{cause}. Raise max_tokens to at least "
            f"{needed}, or {remedy}."
        )

    def within(self, bound: Bound | None) -> "Cutter":
        return replace(self, bound=bound)


def from_every_rank(trainer: Any, value: Value) -> list[Value]:
    return gather_object([value]) if trainer.accelerator.num_processes > 1 else [value]


def cut_on_every_rank(
    trainer: Any, cutter: Cutter, work: list[tuple[Group, list[Row]] | None]
) -> list[tuple[list[Piece], int]]:
    """Cut the rows of each item. Returns its pieces, and how many more passes this rank must make.

    Under FSDP and ZeRO-3 every pass is a collective call, so all ranks must make as many. A rank
    with fewer pieces would only wait, so it cuts finer.
    """
    failure = None
    cuts: list[list[Piece]] = []
    try:
        cuts = [cutter.cut(*item) if item else [] for item in work]
    except DataprepError as error:
        failure = str(error)
    reports = from_every_rank(trainer, ([len(pieces) for pieces in cuts], failure))
    for _, message in reports:
        if message:
            raise DataprepError(message)
    needed = np.max([counts for counts, _ in reports], axis=0).tolist()
    result = []
    for item, pieces, count in zip(work, cuts, needed, strict=True):
        if item and len(pieces) < count:
            pieces = cutter.cut(*item, at_least=count)
        result.append((pieces, count - len(pieces)))
    return result
