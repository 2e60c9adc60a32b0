"""Evaluate each batch in pieces, and hand the trainer what the whole batch would have given."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from dataprep.support.loaded_model import unwrapped
from dataprep.training.limiting import isolation, loss_check, predictions
from dataprep.training.limiting.batches import Batch, take_apart
from dataprep.training.limiting.cutting import Cutter, Group, cut_on_every_rank
from dataprep.training.limiting.limits import Limits
from dataprep.training.limiting.loss_check import Weighting
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.side_metrics import Record
from dataprep.training.limiting.trial_rows import Trial, cropped, make_trial
from dataprep.training.trainer.patching import around, replaced
from dataprep.training.trainer.weighing import with_share_of_count

# Takes a piece's inputs, and returns its loss, its predictions and its labels.
Predict = Callable[[Any], tuple[Any, Any, Any]]
_AXES_TRIAL_WIDTH = 4


class Evaluation:
    def __init__(
        self, limits: Limits, prediction_step: Callable[..., Any], get_batch_samples: Any
    ) -> None:
        """The two methods are the trainer's own."""
        self._limits, self._trainer = limits, limits.trainer
        self._prediction_step, self._get_batch_samples = prediction_step, get_batch_samples
        # By the names of a batch's inputs, since rows to predict may have no labels.
        self._weightings: dict[frozenset[str], Weighting] = {}
        # The next three are set anew in each evaluation loop.
        self._preprocess: Callable[[Any, Any], Any] | None = None
        self._trial_outputs: list[Any] = []
        self._cutter: Cutter | None = None

    def evaluation_loop(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """`preprocess_logits_for_metrics` is there to shrink the logits, so it gets each piece's.
        Otherwise the logits of the whole batch would be in memory after all."""
        trainer = self._trainer
        self._preprocess, self._trial_outputs = trainer.preprocess_logits_for_metrics, []
        try:
            with replaced(trainer, preprocess_logits_for_metrics=None):
                return method(*args, **keywords)
        finally:
            self._preprocess, self._trial_outputs, self._cutter = None, [], None

    def check(self, model: Any, trial: Trial) -> None:
        """Refuse before the first step what the first evaluation would refuse."""
        trainer = self._trainer
        weighting = self._find_weighting(trainer.model if _is_ddp(model) else model, trial)
        weighting.refuse_to_cut(trainer, trainer.args.per_device_eval_batch_size)

    def prediction_step(
        self, model: Any, inputs: Any, prediction_loss_only: bool, *args: Any, **keywords: Any
    ) -> tuple[Any, Any, Any]:
        limits, trainer = self._limits, self._trainer
        inputs = limits.without_padding_labels(inputs)
        generates = getattr(trainer.args, "predict_with_generate", False)
        generates = generates and not prediction_loss_only
        batch = take_apart(inputs, limits.facts)
        weighting = self._weighting(model, batch, generates)
        weighting.refuse_to_cut(trainer, len(batch.rows))
        if weighting.keeps_padding:
            batch = take_apart(inputs, limits.facts, keeps_padding=True)

        def predict(inputs: Any) -> tuple[Any, Any, Any]:
            step = self._prediction_step(model, inputs, prediction_loss_only, *args, **keywords)
            loss, outputs, labels = step
            if outputs is not None and self._preprocess is not None:
                outputs = self._preprocess(outputs, labels)
            return loss, outputs, labels

        work = Group([batch]), batch.rows
        [(pieces, missing)] = cut_on_every_rank(trainer, self._make_cutter(), [work])
        records = list(map(Record, pieces, weighting.shares(pieces)))
        count = self._count(inputs)
        results = [self._run(predict, model, record, count) for record in records]
        for _ in range(missing):
            with isolation.unrecorded(trainer):
                self._run(predict, model, Record(pieces[-1], 0.0), count)
        limits.side_metrics.append([batch], records, is_training=False)

        losses, outputs, labels = zip(*results, strict=True)
        loss = None
        if losses[0] is not None:
            shares = (record.share for record in records)
            loss = sum(loss * share for loss, share in zip(losses, shares, strict=True) if share)
        if generates:
            whole = partial(predictions.whole_generation, pieces, self._generation_pad_id(batch))
            whole_outputs = predictions.map_tensors(whole, *outputs)
        else:
            whole_outputs = self._whole_outputs(predict, model, batch, pieces, outputs)
        whole_labels = partial(predictions.whole_labels, batch, pieces)
        return loss, whole_outputs, predictions.map_tensors(whole_labels, *labels)

    def _run(self, predict: Predict, model: Any, record: Record, count: Any) -> Any:
        """Every evaluated piece goes through the model here."""
        limits = self._limits
        with (
            limits.naming_the_piece(record.piece, "in evaluation", limits.rows.evaluation),
            limits.side_metrics.recording(model, record),
        ):
            return self._with_count(predict, record.piece.inputs(), record.share, count)

    def _with_count(self, predict: Predict, inputs: Any, share: float, count: Any) -> Any:
        """Trainer counts the tokens of the inputs that it gets. A piece needs its share of the
        count of the whole batch, on all ranks."""
        trainer = self._trainer

        def compute_loss(method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
            if keywords.get("num_items_in_batch") is not None and count is not None:
                keywords["num_items_in_batch"] = count
            return with_share_of_count(share, method, *args, **keywords)

        with replaced(trainer, compute_loss=around(trainer.compute_loss, compute_loss)):
            return predict(inputs)

    def _count(self, inputs: Any) -> Any:
        return self._get_batch_samples(iter([inputs]), 1, self._trainer.args.device)[1]

    def _make_cutter(self) -> Cutter:
        if self._cutter is None:
            limits = self._limits
            bounds = [split.bound(limits.cap.max_tokens) for split in limits.rows.evaluation]
            largest = max(bounds, key=lambda bound: bound.worst.tokens, default=None)
            self._cutter = limits.cutter().within(largest)
        return self._cutter

    def _weighting(self, model: Any, batch: Batch, generates: bool) -> Weighting:
        facts = self._limits.facts
        if generates:
            # The loss is then the model's own. A decoder's `max_length` counts the padding.
            unit = loss_check.predicted_tokens if facts.is_causal else loss_check.labelled_tokens
            return Weighting(unit, keeps_padding=not facts.is_seq2seq)
        if batch.layout.keys not in self._weightings:
            trial = make_trial(self._trainer, [batch], self._room())
            return self._find_weighting(model, trial)
        return self._weightings[batch.layout.keys]

    def _room(self) -> int:
        bound, cap = self._make_cutter().bound, self._limits.cap
        return bound.worst.tokens * cap.facts.sequences if bound else cap.max_tokens

    def _find_weighting(self, model: Any, trial: Trial) -> Weighting:
        def weighted_loss(inputs: Any, share: float, count: Any) -> Any:
            predict = partial(self._prediction_step, model, prediction_loss_only=True)
            loss = self._with_count(predict, inputs, share, count)[0]
            return None if loss is None else loss * share

        trainer, facts = self._trainer, self._limits.facts
        weighting = loss_check.find_weighting(
            trainer, model, facts, trial, weighted_loss, is_training=False, has_count=True
        )
        self._weightings[trial.layout.keys] = weighting
        return weighting

    def _whole_outputs(
        self, predict: Predict, model: Any, batch: Batch, pieces: list[Piece], outputs: Any
    ) -> Any:
        if outputs[0] is None:
            return None
        if not self._trial_outputs:
            self._trial_outputs = self._at_two_widths(predict, model, batch)

        def whole(narrow: Any, wider: Any, *tensors: Any) -> Any:
            axes = predictions.axes_of(narrow, wider)
            return predictions.whole_output(batch, pieces, axes, *tensors)

        return predictions.map_tensors(whole, *self._trial_outputs, *outputs)

    def _at_two_widths(self, predict: Predict, model: Any, batch: Batch) -> list[Any]:
        """The outputs for a few tokens of one row, which show what their dimensions are."""
        row, found = cropped(batch.rows[0], _AXES_TRIAL_WIDTH, _AXES_TRIAL_WIDTH), []
        narrow = Piece([row], batch.layout, row.length, row.target_length)
        wider = replace(narrow, width=row.length + predictions.WIDER["source"])
        if row.targets:
            wider = replace(wider, target_width=row.target_length + predictions.WIDER["target"])
        for piece in (narrow, wider):
            with (
                isolation.unrecorded(self._trainer),
                isolation.gathering_nothing(self._trainer),
                loss_check.trying(self._trainer, model, is_training=False),
            ):
                found.append(predict(piece.inputs())[1])
        return found

    def _generation_pad_id(self, batch: Batch) -> int:
        pad_id = unwrapped(self._trainer.model).generation_config.pad_token_id
        return batch.layout.pad_id if pad_id is None else int(pad_id)


def _is_ddp(model: Any) -> bool:
    """Trainer evaluates the model that DDP wraps."""
    return isinstance(model, torch.nn.parallel.DistributedDataParallel)
