"""Predict GPU memory for the batches of a prepared folder, or for batches of known shapes."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from dataprep.api.planner import Planner
from dataprep.core.task import task_of_model
from dataprep.errors import DataprepError, UsageError
from dataprep.memory import cards
from dataprep.memory.estimate import Estimate, Subject, parse_shape
from dataprep.memory.predictor import Predictor, open_predictor
from dataprep.memory.recipe import Recipe
from dataprep.memory.verdict import Evaluation, FitChecker, Workload
from dataprep.options.declarations import BatchOptions
from dataprep.planning.shapes import Shapes, ceil_div, distinct_rows
from dataprep.support.aliases import Json
from dataprep.support.hub import is_seq2seq
from dataprep.support.wording import shell_word


class Model(NamedTuple):
    """A model's name. A loaded model also has its config, and notes on its recipe."""

    name: str
    config: Json | None = None
    notes: tuple[str, ...] = ()


class Batches(NamedTuple):
    """The batches that a folder gives under these options."""

    planner: Planner
    options: BatchOptions
    # Without `rows_per_step`, a prediction covers the filled batches and Trainer's steps at any
    # batch size, unless this says that the run has only the filled ones.
    is_filled: bool = False
    # Whether the budget is to be the largest that fits.
    chooses_budget: bool = False
    # Of a trainer. Otherwise the folder's validation rows count as training batches.
    evaluation: Evaluation | None = None


class OwnRows(NamedTuple):
    """The batches of a trainer that has a dataset and a collator of its own."""

    workload: Workload
    is_packed: bool
    # Whether `limit` has given the trainer a budget.
    is_limited: bool
    # Whether a batch with no padding may get the math attention kernel.
    has_stock_attention: bool
    # The evaluation as it is without `limit`, and under it.
    stock_evaluation: Evaluation | None
    limited_evaluation: Evaluation | None


def resolve_recipe(given: Mapping[str, Any], model: str | None, world_size: int | None) -> Recipe:
    """`given` has fields of `Recipe`. `world_size` is the one that was asked for, if any."""
    if model and not given.get("gpu") and "architecture" in given:  # it was read from a live model
        raise UsageError('This machine has no GPU to predict for. Name one, as in gpu="3090".')
    if not given.get("gpu") or not model:
        raise UsageError("A prediction needs both --model and --gpu, such as --gpu 3090.")
    cards.card(given["gpu"])
    count = cards.count(given["gpu"])
    if count and world_size not in (None, count):
        raise UsageError(
            f"--gpu names {count} cards, and --world-size {world_size}. Leave out --world-size."
        )
    recipe = Recipe(**{**given, "world_size": count or world_size or 1})
    recipe = replace(recipe, has_triton=_has_triton())
    recipe.check()
    if recipe.sharding == "auto":
        return replace(recipe, sharding="ddp" if recipe.world_size > 1 else "none")
    if recipe.world_size == 1 and recipe.sharding != "none" and "world_size" not in given:
        raise UsageError(f"--sharding {recipe.sharding} needs several GPUs, as in --gpu 2x3090.")
    return recipe


def _has_triton() -> bool:
    """torch brings it along on Linux, and not on Windows."""
    return platform.system() != "Windows" or find_spec("triton") is not None


def with_ranks(options: BatchOptions, recipe: Recipe) -> BatchOptions:
    """A split model trains in one process."""
    return replace(options, world_size=1 if recipe.sharding == "split" else recipe.world_size)


@contextmanager
def of_shape(text: str, model: Model, recipe: Recipe) -> Iterator[Estimate]:
    """Nothing is known of the collator that makes such a batch, so it may have no padding."""
    shape, recipe = parse_shape(text), replace(recipe, has_stock_attention=True)
    with open_predictor(model.config or model.name) as predictor:
        if is_seq2seq(predictor.config):
            shape = replace(shape, target_length=shape.target_length or shape.length)
        elif shape.target_length:
            raise UsageError(
                f"{model.name} is causal, and has no target length. Write --shape like 1x2048."
            )
        predictor.masking = "padded"
        subject = Subject(model.name, {"shape": text, **_ranks_flag(recipe)}, notes=model.notes)
        yield Estimate(FitChecker(predictor, recipe), Workload.of_shape(shape), subject)


@contextmanager
def of_folder(batches: Batches, model: Model, recipe: Recipe) -> Iterator[Estimate]:
    planner, options = batches.planner, with_ranks(batches.options, recipe)
    manifest = planner.folder.manifest

    def rebuild(max_len: int) -> str:
        from dataprep.reporting.advice import build_command

        limits = {"max_len": min(max_len, manifest.max_len)}
        if target_limit := manifest.encoding.max_target_len:
            limits["max_target_len"] = min(max_len, target_limit)
        command = build_command(manifest, replace(manifest.batching, max_tokens=None), limits)
        return f"{command} --out {shell_word(str(planner.folder.path))} --overwrite"

    with _checker(batches, model, recipe) as checker:
        if batches.chooses_budget:
            budget = checker.largest_budget(_workload(planner, options, batches.is_filled))
            options = replace(options, max_tokens=budget or options.max_tokens)
        workload = _workload(planner, options, batches.is_filled)
        if workload.cuts_steps_at(planner.plan(options).budget.max_tokens):
            checker = checker.accumulating()
        stored = vars(manifest.batching) | {"world_size": options.world_size}
        flags = {name: value for name, value in vars(options).items() if value != stored[name]}
        if options.rows_per_step is None:  # the command line has no word for "fill"
            flags.pop("rows_per_step", None)
        flags = {"path": str(planner.folder.path), **flags, **_ranks_flag(recipe)}
        subject = Subject(model.name, flags, rebuild if _has_shards(planner) else None, model.notes)
        yield Estimate(checker, workload, subject)


def largest_budget(batches: Batches, model: Model, recipe: Recipe) -> int:
    """0 if not even the longest row fits."""
    with _checker(batches, model, recipe) as checker:
        options = with_ranks(batches.options, recipe)
        return checker.largest_budget(_workload(batches.planner, options, batches.is_filled))


@contextmanager
def of_own_rows(rows: OwnRows, model: Model, recipe: Recipe) -> Iterator[Estimate]:
    workload, subject = rows.workload, Subject(model.name, None, notes=model.notes)
    with _limited_checker(rows, model, recipe) as limited:
        if not rows.is_limited:
            stock = replace(recipe, has_stock_attention=rows.has_stock_attention)
            checker = FitChecker(limited.predictor, stock, rows.stock_evaluation)
            yield Estimate(checker, workload, subject, limited)
        else:
            yield Estimate(limited, workload, subject)


def largest_limit(rows: OwnRows, model: Model, recipe: Recipe) -> int:
    """The largest budget for `limit`, or 0 if not even the longest row fits."""
    with _limited_checker(rows, model, recipe) as checker:
        return checker.largest_budget(rows.workload)


@contextmanager
def _limited_checker(rows: OwnRows, model: Model, recipe: Recipe) -> Iterator[FitChecker]:
    """`limit` may cut any step into pieces, so the gradients are always taken to be held."""
    with open_predictor(model.config or model.name) as predictor:
        predictor.masking = "packed" if rows.is_packed else "padded"
        yield FitChecker(predictor, recipe, rows.limited_evaluation).accumulating()


def _ranks_flag(recipe: Recipe) -> Json:
    is_needed = recipe.world_size > 1 and not cards.count(recipe.gpu or "")
    return {"world_size": recipe.world_size} if is_needed else {}


@contextmanager
def _checker(batches: Batches, model: Model, recipe: Recipe) -> Iterator[FitChecker]:
    manifest = batches.planner.folder.manifest
    with open_predictor(model.config or model.name) as predictor:
        is_same_task = task_of_model(is_seq2seq(predictor.config)) == manifest.task
        if not is_same_task or manifest.highest_id >= predictor.config.get("vocab_size", np.inf):
            raise DataprepError(
                f"{model.name} can't train on these {manifest.encoding.task} rows from the "
                f"tokenizer {manifest.tokenizer.name}. Build again with --model {model.name}."
            )
        predictor.masking = "packed" if batches.options.pack else "padded"
        if recipe.train_head is None and _lacks_a_stop_token(batches.planner, model, predictor):
            recipe = replace(recipe, train_head=True)
        for one_row in (False, True):
            predictor.start_traces([recipe], one_row)
        yield FitChecker(predictor, recipe, batches.evaluation)


def _has_shards(planner: Planner) -> bool:
    """An audit's folder has none."""
    return any(name.endswith(".arrow") for name in planner.folder.manifest.files)


def _lacks_a_stop_token(planner: Planner, model: Model, predictor: Predictor) -> bool:
    """Adapters can't teach a model to write a new end token, and training would refuse them."""
    if model.config or not _has_shards(planner):
        return False
    ends = {end.id for end in planner.answer_ends}
    if stops := predictor.stop_ids(model.name):
        return not ends <= set(stops)
    return not ends <= {planner.folder.manifest.tokenizer.eos_id}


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
        return planner.plan(replace(options, max_tokens=budget)).train.cuts_steps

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
    return Workload(shapes, cache(shapes_at), row_shapes, max_rows, cache(cuts_steps_at))
