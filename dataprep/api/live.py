"""Read the recipe and the batches of a loaded model or a trainer. This module imports torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import astuple
from functools import cache, partial
from typing import Any

import numpy as np

from dataprep.api import fitting
from dataprep.api.planner import Planner
from dataprep.errors import DataprepError, UsageError
from dataprep.memory.attention import avoids_math_kernel
from dataprep.memory.estimate import Estimate
from dataprep.memory.recipe import Recipe
from dataprep.memory.verdict import Evaluation, Workload
from dataprep.options.declarations import FILL, BatchOptions
from dataprep.planning.shapes import BatchShape, distinct_rows
from dataprep.support.aliases import Json
from dataprep.training.checks import live_recipe
from dataprep.training.limiting import limiter
from dataprep.training.limiting.trainer_rows import TrainerRows, measure_rows
from dataprep.training.loader.feed import Feed
from dataprep.training.trainer import arguments, evaluation
from dataprep.training.trainer.batch_dataset import BatchDataset


def read(model: Any, args: Any, given: Json, trainer: Any = None) -> tuple[fitting.Model, Json]:
    """The model as a prediction knows it, and the fields of its recipe."""
    name, config = live_recipe.name_and_config(model)
    fields = live_recipe.read_recipe(model, args, given, trainer)
    if trainer is not None and not isinstance(trainer.train_dataset, BatchDataset):
        # dataprep's own batches turn the cache off.
        fields["evaluates_with_cache"] = live_recipe.keeps_cache_under_trainer(model)
    return fitting.Model(name, config, live_recipe.notes(model, args, trainer)), fields


def trainer_options(planner: Planner, batching: Json, args: Any, recipe: Recipe) -> BatchOptions:
    """The batching options that `trainer_kwargs` would take."""
    ranks = fitting.with_ranks(planner.options(batching), recipe).world_size
    rows = arguments.rows_on_a_rank(args, recipe.accumulation)
    return planner.trainer_options({**batching, "world_size": ranks}, rows)


def estimate_for(
    trainer: Any, batching: Json, model: fitting.Model, recipe: Recipe
) -> Callable[[], AbstractContextManager[Estimate]]:
    """`batching` has the keywords that were given to `fit`."""
    if not isinstance(trainer.train_dataset, BatchDataset):
        rows = own_rows(trainer, measured_rows(trainer), budget_of(trainer, batching))
        return partial(fitting.of_own_rows, rows, model, recipe)
    planner, options = plan_of(trainer, batching)
    batches = planned_batches(trainer, planner, options, follows_budget="max_tokens" in batching)
    return partial(fitting.of_folder, batches, model, recipe)


def plan_of(trainer: Any, batching: Json) -> tuple[Planner, BatchOptions]:
    """The batching options of a trainer from `trainer_kwargs`, overridden by `batching`."""
    feed = trainer.train_dataset.feed
    planner = Planner(feed.folder)
    own = vars(feed.options) | {"rows_per_step": feed.options.rows_per_step or FILL}
    return planner, planner.options(own | batching)


def hands_on_logits(trainer: Any) -> bool:
    return trainer.compute_metrics is not None and evaluation.keeps_logits(trainer)


def evaluation_feeds(trainer: Any) -> list[Feed]:
    """For a trainer from `trainer_kwargs`: the batches that `trainer.evaluate()` will have."""
    given = trainer.eval_dataset
    datasets = given.values() if isinstance(given, dict) else [given]
    feeds = [dataset.feed for dataset in datasets if isinstance(dataset, BatchDataset)]
    if hands_on_logits(trainer) and evaluation.needs_smallest_batches(trainer):
        return [feed.evaluating_under(0) for feed in feeds]
    return feeds


def planned_batches(
    trainer: Any, planner: Planner, options: BatchOptions, follows_budget: bool
) -> fitting.Batches:
    """With `follows_budget`, the evaluation's batches are as large as the training's will be."""
    feeds, keeps_logits = evaluation_feeds(trainer), hands_on_logits(trainer)
    if keeps_logits and evaluation.needs_smallest_batches(trainer):
        follows_budget = False

    @cache
    def shapes_beside(cost: int) -> np.ndarray:
        found = []
        for feed in feeds:
            if follows_budget or feed.schedule.shapes.worst.tokens > cost:
                feed = feed.evaluating_under(cost)
            found.append(feed.schedule.shapes.distinct())
        return np.concatenate(found)

    evaluated = Evaluation(shapes_beside, keeps_logits) if feeds else None
    return fitting.Batches(planner, options, not options.rows_per_step, evaluation=evaluated)


def measured_rows(trainer: Any) -> TrainerRows:
    rows = measure_rows(trainer)
    if not rows.is_complete or rows.train is None:
        raise DataprepError(
            "The trainer's dataset is a stream or is missing, so its worst batch is unknown. Give "
            "the trainer a dataset that has a length, or have one batch predicted, as in "
            'dataprep.fit(trainer=trainer, shape="1x4096").'
        )
    return rows


def budget_of(trainer: Any, batching: Json) -> int | None:
    """For a trainer with rows of its own: the budget that was asked for, or else `limit`'s."""
    if others := sorted(batching.keys() - {"max_tokens", "world_size"}):
        raise UsageError(f"This trainer makes its own batches. Leave out {others[0]}.")
    return batching.get("max_tokens") or limiter.budget_of(trainer)


def own_rows(trainer: Any, rows: TrainerRows, budget: int | None) -> fitting.OwnRows:
    """Under `limit`, an evaluation's pieces are no larger than a budget allows for training."""
    train, sequences = rows.train or rows.splits[0], rows.facts.sequences

    @cache
    def pieces_under(max_tokens: int) -> np.ndarray:
        return _array(train.piece_shapes(max(max_tokens, rows.least_budget)))

    if budget is not None:
        for split in rows.splits:
            split.check_rows_fit(budget)
    lengths = [distinct_rows(split.lengths, split.target_lengths) for split in rows.splits]
    workload = Workload(
        shapes=_array(train.stock_shapes()) if budget is None else pieces_under(budget),
        shapes_at=pieces_under,
        row_shapes=np.concatenate(lengths).astype(np.int64),
        max_rows=train.most_examples * sequences,
        sequences=sequences,
    )
    stock, limited = _evaluations(trainer, rows)
    return fitting.OwnRows(
        workload,
        is_packed=train.measured.is_packed,
        is_limited=budget is not None,
        has_stock_attention=not avoids_math_kernel(),
        stock_evaluation=stock,
        limited_evaluation=limited,
    )


def _evaluations(trainer: Any, rows: TrainerRows) -> tuple[Evaluation | None, Evaluation | None]:
    """Without `limit`, and under it."""
    if not rows.evaluation:
        return None, None
    args, keeps_logits = trainer.args, hands_on_logits(trainer)
    is_reduced = trainer.preprocess_logits_for_metrics is not None
    is_moved = args.eval_accumulation_steps == 1 or args.batch_eval_metrics
    has_token_logits = rows.facts.is_causal or rows.facts.is_seq2seq
    if keeps_logits and has_token_logits and not (is_reduced or is_moved):
        raise DataprepError(
            "The prediction doesn't cover an evaluation that gathers the logits of many batches on "
            "the GPU for compute_metrics. Set eval_accumulation_steps=1, or reduce the logits with "
            "preprocess_logits_for_metrics."
        )

    def stock_shapes(cost: int) -> np.ndarray:
        return _array([shape for split in rows.evaluation for shape in split.stock_shapes()])

    @cache
    def pieces(cost: int) -> np.ndarray:
        budget = max(cost, rows.least_budget)
        return _array([shape for split in rows.evaluation for shape in split.piece_shapes(budget)])

    stock = Evaluation(stock_shapes, keeps_logits)
    if keeps_logits and has_token_logits and not is_reduced:
        return stock, stock  # the pieces' logits are put together again
    return stock, Evaluation(pieces, keeps_logits)


def _array(shapes: list[BatchShape]) -> np.ndarray:
    return np.array([astuple(shape) for shape in shapes], np.int64)
