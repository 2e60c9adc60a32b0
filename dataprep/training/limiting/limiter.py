"""Wrap the public methods of one trainer. Its class, arguments and model stay as they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dataprep.training.limiting.batches import take_apart
from dataprep.training.limiting.cutting import Cap, Cutter, Group, cut_on_every_rank, pass_cost
from dataprep.training.limiting.evaluation import Evaluation
from dataprep.training.limiting.limits import Limits
from dataprep.training.limiting.predictions import map_tensors, restore_rows
from dataprep.training.limiting.steps import Steps
from dataprep.training.limiting.trainer_rows import TrainerRows, measure_rows
from dataprep.training.limiting.trainers import TrainerFacts, refuse_what_cannot_be_cut
from dataprep.training.trainer.patching import wrap

_ATTRIBUTE = "dataprep_limiter"
_PRECOMPUTE = "compute_ref_log_probs"


def budget_of(trainer: Any) -> int | None:
    """The budget that `limit` has put on this trainer, or None."""
    limiter = getattr(trainer, _ATTRIBUTE, None)
    return None if limiter is None else int(limiter.max_tokens)


def attach(trainer: Any, max_tokens: int, rows: TrainerRows) -> None:
    """A second call on the same trainer only changes its budget."""
    limits = Limits(trainer, max_tokens, rows)
    if hasattr(trainer, _ATTRIBUTE):
        getattr(trainer, _ATTRIBUTE).start_anew(limits)
    else:
        setattr(trainer, _ATTRIBUTE, _Limiter(limits))
    limits.describe()


def construct(kind: Any, max_tokens: int | None, *args: Any, **keywords: Any) -> Any:
    """Make a trainer. trl precomputes its reference log-probabilities in the constructor, so that
    method is wrapped before the constructor runs."""
    trainer = kind.__new__(kind)
    if hasattr(trainer, _PRECOMPUTE):
        wrap(trainer, _PRECOMPUTE, partial(compute_ref_log_probs, trainer, max_tokens))
    trainer.__init__(*args, **keywords)
    vars(trainer).pop(_PRECOMPUTE, None)
    return trainer


class _Limiter:
    def __init__(self, limits: Limits) -> None:
        trainer = self._trainer = limits.trainer
        self._own_methods = trainer.prediction_step, trainer.get_batch_samples
        self.start_anew(limits)
        # Each wrapper looks its object up at call time, since `start_anew` replaces the objects.
        wrappers: dict[str, Callable[..., Any]] = {
            "train": self._train,
            "get_batch_samples": lambda *a, **k: self._steps.get_batch_samples(*a, **k),
            "training_step": lambda *a, **k: self._steps.training_step(*a, **k),
            "evaluation_loop": lambda *a, **k: self._evaluation.evaluation_loop(*a, **k),
            "prediction_step": lambda _, *a, **k: self._evaluation.prediction_step(*a, **k),
            _PRECOMPUTE: lambda *a: compute_ref_log_probs(trainer, self.max_tokens, *a),
        }
        for name, wrapper in wrappers.items():
            if hasattr(trainer, name):
                wrap(trainer, name, wrapper)

    @property
    def max_tokens(self) -> int:
        return self._limits.cap.max_tokens

    def start_anew(self, limits: Limits) -> None:
        self._limits, self._measured = limits, self._what_was_measured()
        self._evaluation = Evaluation(limits, *self._own_methods)
        self._steps = Steps(limits, self._evaluation.check)

    def _what_was_measured(self) -> tuple[list[Any], list[int]]:
        trainer, args = self._trainer, self._trainer.args
        sizes = [args.per_device_train_batch_size, args.per_device_eval_batch_size]
        objects = [trainer.train_dataset, trainer.eval_dataset, trainer.data_collator]
        return objects, [*sizes, args.gradient_accumulation_steps]

    def _train(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """Each run checks its loss anew, since `model_init` makes a new model. The rows are
        measured again only if the script has changed them since."""
        (objects, sizes), (old_objects, old_sizes) = self._what_was_measured(), self._measured
        is_same = all(now is old for now, old in zip(objects, old_objects, strict=True))
        if is_same and sizes == old_sizes:
            self.start_anew(self._limits)
        else:
            attach(self._trainer, self.max_tokens, measure_rows(self._trainer))
        return method(*args, **keywords)


def compute_ref_log_probs(
    trainer: Any, max_tokens: int | None, method: Callable[..., Any], *args: Any
) -> Any:
    """Wraps the method of that name, whose last argument is a batch. This may run within the
    trainer's constructor, before a budget has been chosen. Each piece is then within the cost of
    its batch's longest row."""
    refuse_what_cannot_be_cut(trainer)
    facts = TrainerFacts.of(trainer)
    batch = take_apart(args[-1], facts)
    if max_tokens is None:
        max_tokens = facts.sequences * max(row.length for row in batch.rows)
    cutter = Cutter(Cap(max_tokens, facts), pass_cost(trainer, max_tokens))
    [(pieces, missing)] = cut_on_every_rank(trainer, cutter, [(Group([batch]), batch.rows)])
    results = [method(*args[:-1], piece.inputs()) for piece in pieces]
    for _ in range(missing):
        method(*args[:-1], pieces[-1].inputs())

    def in_order(*tensors: Any) -> Any:
        return restore_rows(list(zip(pieces, tensors, strict=True)))

    return map_tensors(in_order, *results)
