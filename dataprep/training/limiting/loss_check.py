"""Find out how a trainer's loss weighs the rows of a batch, by trying it.

Nothing says whether a loss is a sum, a mean over tokens or a mean over rows, and a subclass's may
be none of them. So two small batches go through the trainer's own code, whole and in pieces, under
each weighting in turn. A loss that no weighting reproduces couples its rows, and is refused.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from dataprep.errors import DataprepError
from dataprep.memory.losses import trained_tokens
from dataprep.support.wording import first_line, percent
from dataprep.training.checks import leaks
from dataprep.training.limiting import isolation
from dataprep.training.limiting.batches import Batch, Row
from dataprep.training.limiting.cutting import Group, from_every_rank
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.trainers import TrainerFacts, config_of
from dataprep.training.limiting.trial_rows import Trial
from dataprep.training.trainer.patching import replaced

# How much of a loss's denominator a row is.
Unit = Callable[[Row], int]
# Takes a piece's inputs, its share and the step's token count. Returns the weighted loss.
WeightedLoss = Callable[[Any, float, Any], Any]

# How far, relatively, the pieces' loss may be from the whole batch's.
_TOLERANCE = 1e-4
_TOLERANCE_IN_16_BITS = 1e-2
# In 16 bits, tensors of another shape go through other kernels, which round in another way.
_OTHER_SHAPE_FACTOR = 3
# The libraries' own losses are known to part by row, so rounding must never get one refused.
_LIBRARY_TOLERANCE_IN_16_BITS = 5e-2
# An error this small is rounding, and no other weighting need be tried.
_EXACT = 1e-6
# The weights of the experts' auxiliary losses, which depend on the batch and may differ.
_AUXILIARY_WEIGHTS = (
    "router_aux_loss_coef",
    "router_z_loss_coef",
    "aux_loss_coef",
    "moe_loss_weight",
)
_PART_THE_LOSS = (
    "Make the loss a sum or a mean over the batch's rows or tokens, in which no row's term depends "
    "on another row"
)


def each_row(row: Row) -> int:
    return 1


def labelled_tokens(row: Row) -> int:
    return 0 if row.labels is None else int(trained_tokens(row.labels, shift=False))


def predicted_tokens(row: Row) -> int:
    """The labels that a causal model predicts, which are all but the first."""
    if row.labels is None or "shift_labels" in row.sequences[0].tokens:
        return labelled_tokens(row)
    return int(trained_tokens(row.labels, shift=True))


def attended_tokens(row: Row) -> int:
    masks = [(sequence.tokens.get("attention_mask"), len(sequence)) for sequence in row.sequences]
    return sum(length if mask is None else int(mask.count_nonzero()) for mask, length in masks)


def attended_tokens_but_the_first(row: Row) -> int:
    return attended_tokens(row) - len(row.sequences)


def _tokens_or_one(row: Row) -> int:
    return max(labelled_tokens(row), 1)


@dataclass(frozen=True)
class Weighting:
    """How the losses of pieces add up to those of their batches."""

    # The unit that weighs a piece's loss. None for a plain sum, whose pieces need no weight.
    unit: Unit | None
    # Whether the loss is a sum over rows, divided by the step's token count or by nothing.
    is_additive: bool = False
    # Whether the loss changes with the amount of padding.
    keeps_padding: bool = False
    # Why a batch can't be cut, and the remedy. Batches of one row can still pass as they are.
    problem: str | None = None

    @property
    def may_join(self) -> bool:
        """Whether rows of different batches may share a piece. A mean over tokens gives the tokens
        of each batch another weight, so its batches stay apart."""
        if self.keeps_padding or self.problem:
            return False
        return self.is_additive or self.unit is each_row

    def joins(self, batches: list[Batch]) -> bool:
        first = batches[0]
        if any(batch.keeps_padding or batch.layout != first.layout for batch in batches):
            return False
        has_equal_batches = all(len(batch.rows) == len(first.rows) for batch in batches)
        return self.may_join and (self.is_additive or has_equal_batches)

    def counted_rows(self, group: Group) -> list[Row]:
        """Leaves out the rows that have no part in the loss, unless that is all of them."""
        unit = self.unit or each_row
        return [row for row in group.rows if unit(row)] or group.rows

    def shares(self, pieces: list[Piece], batches: int = 1) -> list[float]:
        """For the pieces of this many batches. The shares of a batch's pieces add up to 1."""
        if self.unit is None:
            return [1.0] * len(pieces)
        units = [sum(map(self.unit, piece.rows)) for piece in pieces]
        if not any(units):
            units = [len(piece.rows) for piece in pieces]
        shares = [batches * count / sum(units) for count in units]
        if self.is_additive:
            # Any share is exact here, unless it takes the count below 1, which trl rounds up.
            tokens = sum(predicted_tokens(row) for piece in pieces for row in piece.rows)
            if tokens:
                shares = [max(share, 1 / tokens) for share in shares]
        return shares

    def refuse_to_cut(self, trainer: Any, rows: int) -> None:
        """Raise if a batch of this many rows can't be cut."""
        if self.problem and rows > 1:
            raise DataprepError(
                f"limit can't cut the batches of this {type(trainer).__name__}: {self.problem} "
                "Or lower the batch size, and leave out limit."
            )


def find_weighting(
    trainer: Any,
    model: Any,
    facts: TrainerFacts,
    trial: Trial,
    weighted_loss: WeightedLoss,
    *,
    is_training: bool,
    has_count: bool,
) -> Weighting:
    """`has_count` says whether the trainer counts a step's tokens."""
    if trial.layout.is_packed and facts.is_causal:
        try:
            leaks.check_packing(trainer.model)
        except DataprepError:
            return _uncut(
                "its model lets packed sequences see each other, so each depends on its neighbours",
                remedy="Turn off packing and padding_free",
            )
    # NEFTune divides its noise by the root of the batch's padded length, which must then stay.
    has_noise = is_training and bool(trainer.args.neftune_noise_alpha)
    if has_noise and trial.layout.is_packed:
        return _uncut(
            "NEFTune scales its noise by the length of the whole packed batch",
            remedy="Leave out neftune_noise_alpha, or turn off packing and padding_free",
        )
    check = _Check(trainer, facts, trial, weighted_loss, has_count)
    with trying(trainer, model, is_training), _without_auxiliary_losses(trainer):
        try:
            weighting = check.weighting()
        except (DataprepError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # the trainer's own code may raise anything
            return _uncut(f"on a trial batch of two short rows it failed with: {first_line(error)}")
    return replace(weighting, keeps_padding=True) if has_noise else weighting


def _uncut(cause: str, remedy: str = _PART_THE_LOSS) -> Weighting:
    return Weighting(each_row, keeps_padding=True, problem=f"{cause}. {remedy}.")


def _coupled(error: float) -> Weighting:
    off = percent(error) if error < 0.999 else "far"
    return _uncut(f"a trial batch's loss was {off} off in pieces. Its loss couples the rows")


class _NoLoss(DataprepError):
    """The trainer gave None, as it does in predicting rows that have no labels."""


class _Check:
    def __init__(
        self,
        trainer: Any,
        facts: TrainerFacts,
        trial: Trial,
        weighted_loss: WeightedLoss,
        has_count: bool,
    ) -> None:
        self._trainer, self._facts, self._trial = trainer, facts, trial
        self._weighted_loss = weighted_loss
        self._pairs = [trial.rows[:2], trial.rows[2:]]
        self._count = None
        if has_count:
            tokens = sum(map(_tokens_or_one, trial.rows))
            self._count = torch.tensor(tokens, device=trainer.args.device)
        self._tolerance = self._other_shape_tolerance = _TOLERANCE
        if _has_16_bits(trainer):
            is_known = facts.has_library_loss
            self._tolerance = _LIBRARY_TOLERANCE_IN_16_BITS if is_known else _TOLERANCE_IN_16_BITS
            self._other_shape_tolerance = _OTHER_SHAPE_FACTOR * self._tolerance

    def weighting(self) -> Weighting:
        trial = self._trial
        try:
            wholes = [self._loss(trial.padded(pair)) for pair in self._pairs]
        except _NoLoss:
            return Weighting(each_row, keeps_padding=trial.keeps_padding)
        if not all(map(math.isfinite, wholes)) or not any(wholes):
            return _uncut(f"on a trial batch its loss was {wholes[0]}, which shows nothing")
        if self._depends_on_other_ranks():
            return _uncut("its loss depends on the rows of the other ranks")

        weighting, error = self._closest_weighting(wholes)
        if error > self._tolerance:
            return _coupled(error)
        if not trial.keeps_padding:
            unpadded = self._in_pieces(weighting, trial.unpadded)
            if _error(unpadded, wholes) <= self._other_shape_tolerance:
                return weighting

        error = _error(self._in_pieces(weighting, lambda row: trial.padded([row])), wholes)
        if error > self._other_shape_tolerance:
            return _coupled(error)
        if trial.layout.is_packed:
            return _uncut("its loss depends on the padding after the packed sequences")
        return replace(weighting, keeps_padding=True)

    def _closest_weighting(self, wholes: list[float]) -> tuple[Weighting, float]:
        """Here a piece is one row twice. It then has the shape of the whole batch and is rounded
        alike, so that weightings can be told apart in 16 bits too."""
        best, least, tried = Weighting(each_row), math.inf, []
        for weighting in self._candidates():
            shares = [weighting.shares([self._trial.padded([r]) for r in p]) for p in self._pairs]
            if shares in tried:
                continue
            tried.append(shares)
            losses = []
            for pair, of_pair in zip(self._pairs, shares, strict=True):
                parts = [
                    self._loss(self._trial.padded([row, row]), 2 * share if weighting.unit else 1)
                    for row, share in zip(pair, of_pair, strict=True)
                ]
                losses.append(sum(parts) / 2)
            error = _error(losses, wholes)
            # The likelier weighting comes first, and gives way only to a clearly better one.
            if error < least / 2:
                best, least = weighting, error
            if least < _EXACT:
                break
        return best, least

    def _candidates(self) -> list[Weighting]:
        row = self._trial.rows[0]
        once = self._loss(self._trial.padded([row]))
        twice = self._loss(self._trial.padded([row, row]))
        if _error([twice], [2 * once]) <= self._other_shape_tolerance:
            # Any share suits a sum that is divided by the count. A share by tokens also keeps the
            # weight of an auxiliary loss, which is not divided by the count.
            with_half = self._loss(self._trial.padded([row, row]), share=0.5)
            heeds_count = _error([with_half], [twice]) <= self._tolerance
            return [Weighting(_tokens_or_one if heeds_count else None, is_additive=True)]
        # A sum that is divided by the count may have a mean added to it, which then decides.
        units: list[Unit] = [each_row, attended_tokens_but_the_first, attended_tokens]
        if row.labels is not None and self._facts.is_causal:
            units = [predicted_tokens, labelled_tokens, *units]
        elif row.labels is not None:
            units = [labelled_tokens, predicted_tokens, *units]
        pairs_count = (unit for unit in units if all(map(unit, self._trial.rows)))
        return [Weighting(unit) for unit in pairs_count]

    def _in_pieces(self, weighting: Weighting, piece_of: Callable[[Row], Piece]) -> list[float]:
        losses = []
        for pair in self._pairs:
            pieces = [piece_of(row) for row in pair]
            losses.append(sum(map(self._loss, pieces, weighting.shares(pieces))))
        return losses

    def _depends_on_other_ranks(self) -> bool:
        """Whether a row's loss changes when the other ranks have another row, and not the same."""
        accelerator = self._trainer.accelerator
        ranks = accelerator.num_processes
        if ranks == 1:
            return False
        pieces = [self._trial.padded([row]) for row in self._pairs[0]]
        on_all_ranks = [self._loss(piece) for piece in pieces]
        expected = sum(on_all_ranks[rank % 2] for rank in range(ranks)) / ranks
        found = self._loss(pieces[accelerator.process_index % 2], gathers=True)
        return _error([found], [expected]) > self._tolerance

    def _loss(self, piece: Piece, share: float = 1.0, gathers: bool = False) -> float:
        """The mean of the ranks, so that each rank takes the same way through the check."""
        trainer = self._trainer
        with ExitStack() as stack:
            stack.enter_context(isolation.unrecorded(trainer))
            stack.enter_context(_disturbed(trainer.model))
            if not gathers:
                stack.enter_context(isolation.gathering_nothing(trainer))
            loss = self._weighted_loss(piece.inputs(), share, self._count)
        if loss is None:
            raise _NoLoss
        losses = from_every_rank(trainer, float(loss.detach()))
        return sum(losses) / len(losses)


def _error(found: list[float], expected: list[float]) -> float:
    if not all(map(math.isfinite, found)):
        return math.inf
    largest = max(abs(one - other) for one, other in zip(found, expected, strict=True))
    return largest / (max(map(abs, expected)) or 1)


def _has_16_bits(trainer: Any) -> bool:
    """TF32 has as few digits as float16."""
    if trainer.accelerator.mixed_precision != "no" or trainer.args.tf32:
        return True
    if trainer.args.device.type != "cpu" and torch.backends.cuda.matmul.allow_tf32:
        return True
    return any(weight.element_size() < 4 for weight in trainer.model.parameters())


@contextmanager
def trying(trainer: Any, model: Any, is_training: bool) -> Iterator[None]:
    """Run the model without dropout, and uncompiled, so that no graph keeps a hook of the trial."""
    with (
        isolation.without_dropout(trainer, model, is_training),
        torch.compiler.set_stance("force_eager"),
    ):
        yield


@contextmanager
def _disturbed(model: Any) -> Iterator[None]:
    """Change the embeddings in the first pass through the model. Before training, a model equals
    its reference or its teacher, and every pair has the same loss whatever its weight."""
    is_first = True

    def disturb(module: Any, args: Any, output: Any) -> Any:
        nonlocal is_first
        if not is_first:
            return output
        is_first = False
        return output + output.roll(1, dims=-1) / 2

    with ExitStack() as stack:
        for module in model.modules():
            if isinstance(module, torch.nn.Embedding):
                stack.enter_context(module.register_forward_hook(disturb))
        yield


@contextmanager
def _without_auxiliary_losses(trainer: Any) -> Iterator[None]:
    config = config_of(trainer)
    with ExitStack() as stack:
        for owner in (trainer, config, *trainer.model.modules()):
            weights = {name: 0.0 for name in _AUXILIARY_WEIGHTS if getattr(owner, name, None)}
            if weights:
                stack.enter_context(replaced(owner, **weights))
        yield
