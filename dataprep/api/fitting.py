"""Predict GPU memory for the batches of a prepared folder, or for one batch shape."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dataprep.api.planner import Planner
from dataprep.core.aliases import Json
from dataprep.core.model_config import is_seq2seq
from dataprep.errors import DataprepError, UsageError
from dataprep.memory import cards
from dataprep.memory.estimate import estimate, parse_shape
from dataprep.memory.predictor import open_predictor
from dataprep.memory.recipe import Recipe
from dataprep.memory.verdict import FitChecker, Workload
from dataprep.options import BatchOptions
from dataprep.planning.shapes import Shapes, ceil_div, distinct_rows


class Model(NamedTuple):
    """A model's name, with its config if it is loaded."""

    name: str
    config: Json | None = None


def resolve_recipe(given: Mapping[str, Any], model: str | None, world_size: int | None) -> Recipe:
    """`given` has fields of `Recipe`. `world_size` is the one that was asked for, if any."""
    if not given.get("gpu") or not model:
        raise UsageError("A prediction needs both --model and --gpu, such as --gpu 24GiB.")
    cards.capacity(given["gpu"])
    count = cards.count(given["gpu"])
    if count and world_size not in (None, count):
        raise UsageError(
            f"--gpu names {count} cards, and --world-size {world_size}. Leave out --world-size."
        )
    recipe = Recipe(**{**given, "world_size": count or world_size or 1})
    if recipe.sharding == "auto":
        return replace(recipe, sharding="ddp" if recipe.world_size > 1 else "none")
    if recipe.world_size == 1 and recipe.sharding != "none" and "world_size" not in given:
        raise UsageError(f"--sharding {recipe.sharding} needs several GPUs, as in --gpu 2x3090.")
    return recipe


def with_ranks(options: BatchOptions, recipe: Recipe) -> BatchOptions:
    """A split model trains in one process."""
    return replace(options, world_size=1 if recipe.sharding == "split" else recipe.world_size)


def fit_shape(text: str, model: Model, recipe: Recipe) -> Json:
    shape = parse_shape(text)
    with open_predictor(model.config or model.name) as predictor:
        if is_seq2seq(predictor.config):
            shape = replace(shape, target_length=shape.target_length or shape.length)
        elif shape.target_length:
            raise UsageError(
                f"{model.name} is causal, and has no target length. Write --shape like 1x2048."
            )
        checker = FitChecker(predictor, recipe, cards.capacity(recipe.gpu or ""))
        subject = {"shape": text, **_ranks_flag(recipe)}
        return estimate(checker, Workload.of_shape(shape), model.name, subject)


def fit_folder(
    planner: Planner,
    model: Model,
    recipe: Recipe,
    options: BatchOptions,
    choose_budget: bool = False,
    is_filled: bool = False,
) -> tuple[Json, BatchOptions]:
    """The estimate, and the batching options that it is for. With `choose_budget`, those have the
    largest budget that fits.

    Without `rows_per_step`, the estimate covers the filled batches and Trainer's steps at any batch
    size, unless `is_filled` says that the run has only the filled batches.
    """
    options = with_ranks(options, recipe)
    with _checker(planner, model, recipe, options) as checker:
        if choose_budget and (
            budget := checker.largest_budget(_workload(planner, options, is_filled))
        ):
            options = replace(options, max_tokens=budget)
        workload = _workload(planner, options, is_filled)
        if workload.cuts_steps_at(planner.plan(options).budget.max_tokens):
            checker = checker.accumulating()
        stored = vars(planner.folder.manifest.batching) | {"world_size": options.world_size}
        flags = {name: value for name, value in vars(options).items() if value != stored[name]}
        if options.rows_per_step is None:  # the command line has no word for "fill"
            flags.pop("rows_per_step", None)
        subject = {"path": str(planner.folder.path), **flags, **_ranks_flag(recipe)}
        return estimate(checker, workload, model.name, subject), options


def largest_budget(planner: Planner, model: Model, recipe: Recipe, options: BatchOptions) -> int:
    """For a run whose `options` are settled. 0 if not even the longest row fits."""
    with _checker(planner, model, recipe, options) as checker:
        return checker.largest_budget(_workload(planner, options, is_filled=True))


def _ranks_flag(recipe: Recipe) -> Json:
    is_needed = recipe.world_size > 1 and not cards.count(recipe.gpu or "")
    return {"world_size": recipe.world_size} if is_needed else {}


@contextmanager
def _checker(
    planner: Planner, model: Model, recipe: Recipe, options: BatchOptions
) -> Iterator[FitChecker]:
    manifest = planner.folder.manifest
    with open_predictor(model.config or model.name) as predictor:
        is_same_task = is_seq2seq(predictor.config) == manifest.is_seq2seq
        if not is_same_task or manifest.highest_id >= predictor.config.get("vocab_size", np.inf):
            raise DataprepError(
                f"{model.name} can't train on these {manifest.encoding.task} rows from the "
                f"tokenizer {manifest.tokenizer.name}. Build again with --model {model.name}."
            )
        predictor.masking = "packed" if options.pack else "padded"
        for one_row in (False, True):
            predictor.start_traces([recipe], one_row)
        yield FitChecker(predictor, recipe, cards.capacity(recipe.gpu or ""))


def _workload(planner: Planner, options: BatchOptions, is_filled: bool) -> Workload:
    has_any_steps = not options.rows_per_step and not is_filled

    def shapes_at(budget: int | None) -> np.ndarray:
        plan = planner.plan(replace(options, max_tokens=budget))
        if has_any_steps:
            return Shapes.joined([plan.shapes, plan.widest_steps().shapes]).distinct()
        return plan.shapes.distinct()

    def cuts_steps_at(budget: int) -> bool:
        if not options.rows_per_step:
            return has_any_steps
        return planner.plan(replace(options, max_tokens=budget)).cuts_steps

    budget = planner.plan(options).budget
    rows = [
        distinct_rows(*budget.pad(lengths, lengths * 0 if targets is None else targets))
        for lengths, targets in planner.lengths.values()
    ]
    shapes = shapes_at(options.max_tokens)
    if options.pack:  # a packed row is longer than any one example is
        rows.append(shapes[:, 1:])
    max_rows = options.batch_size or max(planner.folder.manifest.examples.values())
    if options.rows_per_step:
        max_rows = min(max_rows, ceil_div(options.rows_per_step, options.world_size))
    row_shapes = np.concatenate(rows).astype(np.int64)
    return Workload(shapes, cache(shapes_at), row_shapes, max_rows, cuts_steps_at)
