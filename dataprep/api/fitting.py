"""Predict GPU memory for the batches of a prepared folder, or for one batch shape."""

from dataclasses import replace

import numpy as np

from dataprep.api.planner import Planner
from dataprep.core.aliases import Json
from dataprep.core.model_config import is_seq2seq
from dataprep.errors import DataprepError, UsageError
from dataprep.memory.cards import capacity
from dataprep.memory.estimate import estimate, parse_shape
from dataprep.memory.predictor import open_predictor
from dataprep.memory.verdict import FitChecker, Workload
from dataprep.options import BatchOptions, FitOptions
from dataprep.planning.shapes import ceil_div, distinct_rows


def checked_capacity(recipe: FitOptions, model: str | None) -> int:
    if not recipe.gpu or not model:
        raise UsageError("A prediction needs both --model and --gpu, such as --gpu 24GiB.")
    return capacity(recipe.gpu)


def fit_shape(text: str, model: str, recipe: FitOptions) -> Json:
    shape, gpu_bytes = parse_shape(text), checked_capacity(recipe, model)
    with open_predictor(model) as predictor:
        if is_seq2seq(predictor.config):
            shape = replace(shape, target_length=shape.target_length or shape.length)
        elif shape.target_length:
            raise UsageError(
                f"{model} is causal, and has no target length. Write --shape like 1x2048."
            )
        return estimate(FitChecker(predictor, recipe, gpu_bytes), Workload.of_shape(shape), model)


def fit_folder(
    planner: Planner,
    model: str,
    recipe: FitOptions,
    options: BatchOptions,
    choose_budget: bool = False,
) -> tuple[Json, BatchOptions]:
    """The estimate, and the batching options that it is for. With `choose_budget`, those have the
    largest budget that fits."""
    gpu_bytes, manifest = checked_capacity(recipe, model), planner.folder.manifest
    with open_predictor(model) as predictor:
        is_same_task = is_seq2seq(predictor.config) == manifest.is_seq2seq
        if not is_same_task or manifest.highest_id >= predictor.config.get("vocab_size", np.inf):
            raise DataprepError(
                f"{model} can't train on these {manifest.encoding.task} rows from the tokenizer "
                f"{manifest.tokenizer.name}. Build again with --model {model}."
            )
        predictor.masking = "packed" if options.pack else "padded"
        for one_row in (False, True):
            predictor.start_traces([recipe], one_row)
        checker = FitChecker(predictor, recipe, gpu_bytes)
        if choose_budget and (budget := checker.largest_budget(_workload(planner, options))):
            options = replace(options, max_tokens=budget)
        return estimate(checker, _workload(planner, options), model), options


def _workload(planner: Planner, options: BatchOptions) -> Workload:
    def shapes_at(budget: int | None) -> np.ndarray:
        return planner.plan(replace(options, max_tokens=budget)).shapes.distinct()

    budget = planner.plan(options).budget
    rows = [
        distinct_rows(*budget.pad(lengths, lengths * 0 if targets is None else targets))
        for lengths, targets in planner.lengths.values()
    ]
    shapes = shapes_at(options.max_tokens)
    # These options make batches longer than any one row is.
    is_joined = options.pack or options.rows_per_step
    row_shapes = np.concatenate([*rows, shapes[:, 1:]] if is_joined else rows).astype(np.int64)
    max_rows = options.batch_size or max(planner.folder.manifest.examples.values())
    if options.rows_per_step:
        max_rows = min(max_rows, ceil_div(options.rows_per_step, options.world_size))
    return Workload(shapes, shapes_at, row_shapes, max_rows)
