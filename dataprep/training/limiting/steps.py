"""Run each optimizer step in pieces.

The trainer still draws its batches and calls `training_step` once for each, so its schedule, its
counters and its checkpoints stay as they are. `get_batch_samples` shows the whole step first. Each
call then runs the pieces of its batch, or, where batches are joined, the last call runs them all.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from dataprep.errors import DataprepError
from dataprep.training.limiting import isolation, loss_check
from dataprep.training.limiting.batches import Batch, Row, take_apart
from dataprep.training.limiting.cutting import Cutter, Group, cut_on_every_rank, from_every_rank
from dataprep.training.limiting.limits import Limits
from dataprep.training.limiting.loss_check import Weighting
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.side_metrics import Record
from dataprep.training.limiting.trial_rows import Trial, make_trial
from dataprep.training.trainer.patching import around, replaced
from dataprep.training.trainer.weighing import weighted_step

TrainingStep = Callable[..., Any]


@dataclass(frozen=True)
class _Method:
    """How steps are cut and weighed, as the check before the first step has settled."""

    weighting: Weighting
    joins: bool
    cutter: Cutter
    # A small piece, for a rank that must make a pass and has no rows left.
    filler: Piece


@dataclass
class _Step:
    batches: list[Batch]
    # For each call of `training_step`: the pieces of real rows, and then pieces that don't count.
    records: list[list[Record]] = field(default_factory=list)
    unweighted: list[list[Piece]] = field(default_factory=list)


class Steps:
    """One run of `trainer.train()`."""

    def __init__(self, limits: Limits, check_evaluation: Callable[[Any, Trial], None]) -> None:
        self._limits, self._trainer = limits, limits.trainer
        self._check_evaluation = check_evaluation
        self._method: _Method | None = None
        self._steps_planned = 0
        # The current step's batches as the trainer has them, and how many of them have been run.
        self._drawn: list[Any] = []
        self._done = 0
        self._step = _Step([])

    def get_batch_samples(
        self, method: Callable[..., Any], epoch_iterator: Iterator[Any], *args: Any, **keywords: Any
    ) -> Any:
        """The labels on padding are masked before the trainer counts the step's tokens."""
        masked = map(self._limits.without_padding_labels, epoch_iterator)
        batches, count = method(masked, *args, **keywords)
        self._drawn, self._done = list(batches), 0
        return batches, count

    def training_step(
        self, method: TrainingStep, model: Any, inputs: Any, num_items_in_batch: Any = None
    ) -> Any:
        if self._done == len(self._drawn) or self._drawn[self._done] is not inputs:
            # A loop of the user's own calls this with a batch that is a step by itself.
            self._drawn, self._done = [self._limits.without_padding_labels(inputs)], 0
        if self._done == 0:
            self._step = self._plan(method, model, has_count=num_items_in_batch is not None)
        step, number = self._step, self._done
        self._done += 1
        is_last_batch = self._done == len(self._drawn)

        loss = torch.zeros((), device=self._trainer.args.device)
        records = step.records[number] + [Record(piece, 0.0) for piece in step.unweighted[number]]
        for record in records:
            with self._syncing_if(record is records[-1], model):
                weighted = self._run(method, model, record, num_items_in_batch)
            if record.share:
                loss = loss + weighted
        if is_last_batch:
            of_step = [record for of_call in step.records for record in of_call]
            self._limits.side_metrics.append(step.batches, of_step, is_training=True)
            self._drawn, self._done, self._step = [], 0, _Step([])
        return loss

    def _run(self, method: TrainingStep, model: Any, record: Record, count: Any) -> Any:
        """Every piece of a run goes through the model here, forward and backward."""
        limits, trainer = self._limits, self._trainer
        when = f"at step {trainer.state.global_step + 1}"
        splits = [limits.rows.train] if limits.rows.train else []
        with ExitStack() as stack:
            stack.enter_context(limits.naming_the_piece(record.piece, when, splits))
            if not record.share:
                stack.enter_context(isolation.unrecorded(trainer))
            stack.enter_context(limits.side_metrics.recording(model, record))
            step = partial(method, model, record.piece.inputs(), count)
            return weighted_step(trainer, step, lambda _: record.share)

    @contextmanager
    def _syncing_if(self, is_last_piece: bool, model: Any) -> Iterator[None]:
        """The trainer holds the gradients back until a step's last batch, and this holds them back
        until that batch's last piece. DeepSpeed goes by `sync_gradients`, and steps when it is set.
        """
        accelerator = self._trainer.accelerator
        if is_last_piece or not accelerator.sync_gradients:
            yield
            return
        with ExitStack() as stack:
            is_asked_for = accelerator.gradient_state.plugin_kwargs.get("sync_each_batch")
            if not is_asked_for and not self._trainer.is_deepspeed_enabled:
                stack.enter_context(accelerator.no_sync(model))
            accelerator.sync_gradients = False
            try:
                yield
            finally:
                accelerator.sync_gradients = True

    def _take_apart(self, keeps_padding: bool) -> list[Batch]:
        facts, drawn = self._limits.facts, enumerate(self._drawn)
        return [take_apart(inputs, facts, keeps_padding, number) for number, inputs in drawn]

    def _plan(self, training_step: TrainingStep, model: Any, has_count: bool) -> _Step:
        if self._method is None:
            self._method = self._check(training_step, model, has_count)
        method, weighting = self._method, self._method.weighting
        step = _Step(self._take_apart(weighting.keeps_padding))
        weighting.refuse_to_cut(self._trainer, max(len(batch.rows) for batch in step.batches))

        work: list[tuple[Group, list[Row]] | None] = [None] * len(step.batches)
        if method.joins and weighting.joins(step.batches):
            groups = [Group(step.batches)]
        else:
            groups = [Group([batch]) for batch in step.batches]
        work[-len(groups) :] = [(group, weighting.counted_rows(group)) for group in groups]
        cuts = cut_on_every_rank(self._trainer, method.cutter, work)
        for item, (pieces, missing) in zip(work, cuts, strict=True):
            shares = weighting.shares(pieces, len(item[0].batches)) if item else []
            step.records.append(list(map(Record, pieces, shares)))
            step.unweighted.append([method.filler] * missing)
        self._steps_planned += 1
        step.unweighted[-1] += self._rehearsal(step, method)
        return step

    def _rehearsal(self, step: _Step, method: _Method) -> list[Piece]:
        """The worst pieces, which run once with a weight of 0, so that a run that will fail does so
        at once. That is at the end of the second step, when the gradients and the optimizer's state
        are both in memory."""
        state, train = self._trainer.state, self._limits.rows.train
        is_only_step = self._steps_planned == 1 and state.global_step + 1 == state.max_steps
        if self._steps_planned != 2 and not is_only_step:
            return []
        if method.weighting.problem:  # not even a weight of 0 is known to work for such a loss
            return []
        pieces = []
        if train is not None and method.cutter.bound is not None:
            shapes = {record.piece.shape for of_call in step.records for record in of_call}
            pieces = [p for p in train.worst_pieces(method.cutter.bound) if p.shape not in shapes]
        most = max(from_every_rank(self._trainer, len(pieces)))
        pieces += [method.filler] * (most - len(pieces))
        device = step.batches[0].layout.device
        return [replace(piece, layout=replace(piece.layout, device=device)) for piece in pieces]

    def _check(self, training_step: TrainingStep, model: Any, has_count: bool) -> _Method:
        limits, trainer = self._limits, self._trainer
        train, max_tokens = limits.rows.train, limits.cap.max_tokens
        batches = self._take_apart(keeps_padding=False)
        room = train.piece_shapes(max_tokens)[0].tokens if train else max_tokens
        trial = make_trial(trainer, batches, room)
        loss_of = partial(self._trial_loss, training_step, model)
        weighting = loss_check.find_weighting(
            trainer, model, limits.facts, trial, loss_of, is_training=True, has_count=has_count
        )
        weighting.refuse_to_cut(trainer, trainer.args.per_device_train_batch_size)
        if trainer.args.eval_strategy != "no":
            self._check_evaluation(model, trial)

        filler = trial.unpadded(trial.rows[0])
        joins = weighting.may_join
        if joins and limits.side_metrics.exist:
            record = Record(filler, 1.0)
            with (
                loss_check.trying(trainer, model, is_training=True),
                isolation.unrecorded(trainer),
                limits.side_metrics.recording(model, record),
            ):
                loss_of(filler.inputs(), 1.0, None)
            joins = record.can_be_replayed or not record.metrics
        model.zero_grad()  # a subclass may add a term of the weights, and call `backward` itself

        cutter = limits.cutter()
        if train is not None:
            if weighting.keeps_padding:
                _check_padding_fits(train.stock_shapes()[0].length, limits, batches[0])
            cutter = cutter.within(train.bound(max_tokens, joins, weighting.keeps_padding))
        return _Method(weighting, joins, cutter, filler)

    def _trial_loss(
        self, training_step: TrainingStep, model: Any, inputs: Any, share: float, count: Any
    ) -> Any:
        """The loss that a training step reports, with no gradient for the model. It is taken from
        the whole step, since a subclass may change the inputs there or add to the loss."""
        trainer = self._trainer

        def compute_loss(method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
            with torch.no_grad():
                result = method(*args, **keywords)
            loss = result[0] if isinstance(result, tuple) else result
            loss.requires_grad_()  # for a subclass that calls `loss.backward()` itself
            return result

        with (
            replaced(trainer, compute_loss=around(trainer.compute_loss, compute_loss)),
            replaced(trainer.accelerator, backward=lambda *args, **keywords: None),
        ):
            step = partial(training_step, model, inputs, count)
            return weighted_step(trainer, step, lambda _: share)


def _check_padding_fits(width: int, limits: Limits, batch: Batch) -> None:
    needed = width * limits.facts.sequences
    if needed > limits.cap.max_tokens and not batch.layout.is_packed:
        raise DataprepError(
            f"max_tokens={limits.cap.max_tokens} is below one padded row, which costs {needed:,} "
            "tokens. The padding must stay, since this trainer's loss changes with it. Raise "
            f"max_tokens to at least {needed}, or pad the rows less, on the right, and with an "
            "attention_mask."
        )
