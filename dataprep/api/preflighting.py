"""From the arguments of `preflight` to the batches that it runs. Importing this imports torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from transformers import Seq2SeqTrainer

from dataprep.api import live
from dataprep.api.planner import Planner
from dataprep.errors import DataprepError
from dataprep.memory.attention import avoid_math_kernel
from dataprep.options.declarations import FILL, OPTIMIZERS, BatchOptions
from dataprep.support.aliases import Json
from dataprep.support.loaded_model import unwrapped
from dataprep.training.checks.compatibility import model_faults
from dataprep.training.checks.live_optimizer import optimizer_of
from dataprep.training.checks.live_recipe import not_of_transformers, notes
from dataprep.training.checks.preflight import ShapedBatch, Trial, obstacle, run_preflight
from dataprep.training.checks.preflight_result import Preflight
from dataprep.training.limiting import isolation
from dataprep.training.limiting.trainer_rows import SplitRows
from dataprep.training.loader.feed import Feed
from dataprep.training.parallelism import instead_of_data_parallel
from dataprep.training.trainer import arguments
from dataprep.training.trainer.batch_dataset import BatchDataset


def preflight(
    model: Any,
    planner: Planner | None,
    args: Any,
    trainer: Any,
    optimizer: str | None,
    wants_checkpointing: bool,
    keywords: Mapping[str, Any],
) -> Preflight:
    batching = {name: value for name, value in keywords.items() if value is not None}
    if trainer is not None:
        model, args = trainer.model, trainer.args
    if not all(hasattr(unwrapped(model), name) for name in ("config", "get_input_embeddings")):
        return Preflight(problems=[not_of_transformers(unwrapped(model))])
    if trainer is not None and args.n_gpu > 1:
        problem = "preflight can't run under DataParallel, which gathers all outputs on one GPU."
        return Preflight(problems=[f"{problem} {instead_of_data_parallel(args.n_gpu)}"])
    options = None
    if isinstance(getattr(trainer, "train_dataset", None), BatchDataset):
        planner, options = live.plan_of(trainer, batching)
    elif planner is not None and getattr(trainer, "train_dataset", None) is None:
        options = _options(planner, batching, args)
    if planner is not None and options is not None:
        longest = planner.plan(options).fixed_batch_bound
        # On a GPU, running would end in a device-side assert.
        if faults := model_faults(planner.folder.manifest, longest, model):
            return Preflight(problems=faults)
    if reason := obstacle(model, args):
        return Preflight(problems=[reason])
    try:
        optimizer = (
            OPTIMIZERS.get(optimizer, optimizer) if optimizer else optimizer_of(args, trainer)
        )
    except DataprepError as error:
        return Preflight(problems=[str(error)])
    trial = Trial(arguments.loss_of(model, args), optimizer, wants_checkpointing)
    if planner is not None and options is not None:
        trial = _of_folder(trial, planner, options, model, trainer, batching)
    else:
        trial = _of_own_rows(trial, trainer, live.budget_of(trainer, batching))
    if trainer is None:
        result = run_preflight(model, args, trial)
        if result.problems:  # the run that was tried may not be the one that is meant
            result.problems += notes(model, args, None)
        return result
    with isolation.unrecorded(trainer), isolation.gathering_nothing(trainer):
        return run_preflight(model, args, _through_the_trainer(trial, trainer))


def _options(planner: Planner, batching: Json, args: Any) -> BatchOptions:
    if args is None:
        return planner.options(batching)
    given = {"world_size": args.world_size, **batching}
    return planner.trainer_options(given, arguments.rows_on_a_rank(args))


def _of_folder(
    trial: Trial, planner: Planner, options: BatchOptions, model: Any, trainer: Any, batching: Json
) -> Trial:
    plan = planner.plan(options)
    batches = Feed(planner.folder, plan, "train", model).worst_batches()
    accumulates = plan.train.cuts_steps
    if trainer is None and not options.rows_per_step and batching.get("rows_per_step") != FILL:
        steps = Feed(planner.folder, plan, "train", model, schedule=plan.widest_steps())
        batches = list(dict(batches + steps.worst_batches()).items())
    evaluated: list[ShapedBatch] = []
    if trainer is not None:
        for feed in live.evaluation_feeds(trainer):
            evaluated += feed.worst_batches()
    return trial._replace(batches=batches, accumulates=accumulates, evaluated=evaluated)


def _of_own_rows(trial: Trial, trainer: Any, budget: int | None) -> Trial:
    rows = live.measured_rows(trainer)
    if budget is not None:
        avoid_math_kernel()  # as `limit` does

    def worst_batches(split: SplitRows) -> list[ShapedBatch]:
        if budget is None:
            return [_worst_stock_batch(split)]
        pieces = split.worst_pieces(split.bound(budget))
        return [(piece.shape, piece.inputs()) for piece in pieces]

    batches, *evaluated = map(worst_batches, rows.splits)
    return trial._replace(
        batches=batches,
        accumulates=budget is not None,
        evaluated=[batch for of_split in evaluated for batch in of_split],
    )


def _worst_stock_batch(split: SplitRows) -> ShapedBatch:
    """A batch of the longest source, the longest target, and the costliest of the other rows."""
    longest = [split.lengths.argmax(), split.target_lengths.argmax()]
    by_cost = np.argsort(-split.costs)
    chosen = [*longest[: 1 + split.examples.facts.is_seq2seq], *by_cost]
    indexes = list(dict.fromkeys(split.measured.indexes[chosen].tolist()))
    with split.examples.undisturbed():
        batch = split.examples.batch(indexes[: split.examples.batch_size])
    return split.stock_shapes()[0], dict(batch.inputs)


def _through_the_trainer(trial: Trial, trainer: Any) -> Trial:
    """With the loss and the predictions that the trainer itself computes."""

    def loss(model: Any, batch: Mapping[str, Any], tokens_in_step: Any = None) -> Any:
        return trainer.compute_loss(model, batch)

    def evaluate(batch: Any) -> Any:
        is_loss_only = trainer.compute_metrics is None
        return trainer.prediction_step(trainer.model, batch, is_loss_only, **_generation(trainer))

    reference = getattr(trainer, "ref_model", None)
    return trial._replace(loss=loss, evaluate=evaluate, reference=reference)


def _generation(trainer: Any) -> Json:
    """The keywords that Seq2SeqTrainer's `evaluate` would generate with, but with no early end."""
    args = trainer.args
    if not (isinstance(trainer, Seq2SeqTrainer) and args.predict_with_generate):
        return {}
    config = trainer.model.generation_config
    length = args.generation_max_length or config.max_length
    keywords = {"num_beams": args.generation_num_beams, "max_length": args.generation_max_length}
    if config.max_new_tokens:
        return keywords | {"min_new_tokens": config.max_new_tokens}
    return keywords | ({"min_length": length} if length else {})
