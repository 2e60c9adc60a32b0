"""From the arguments of `fit` to an estimate, and to the script that it may write."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dataprep.api import fitting
from dataprep.api.planner import Planner
from dataprep.errors import DataprepError, UsageError
from dataprep.memory import cards, script
from dataprep.memory.estimate import Estimate
from dataprep.memory.recipe import Recipe
from dataprep.memory.remedies import as_flags, joined
from dataprep.options.checking import LoadedModel, OpenedFolder
from dataprep.options.declarations import FILL, BatchOptions, FitOptions
from dataprep.options.option import split_keywords
from dataprep.planning.shapes import ceil_div
from dataprep.store.files import atomic_file
from dataprep.support.aliases import Json, PathLike
from dataprep.support.outputs import Output


class _Script(NamedTuple):
    output: Output
    run: script.Run
    # The budget that the user gave, which the script stays within.
    most_tokens: float


@dataclass(frozen=True)
class FitRequest:
    """`estimate()` traces the model, and keeps the tracing processes until its block ends."""

    estimate: Callable[[], AbstractContextManager[Estimate]]
    script: _Script | None = None

    def answer(self, estimate: Estimate, everything: bool) -> Json:
        """The figures. Also writes the script, if one was asked for and a recipe fits."""
        figures = estimate.figures(everything)
        return figures | {"script": self.script and _write(self.script, estimate)}

    def every_figure(self) -> Json:
        with self.estimate() as estimate:
            return estimate.figures()


def read_fit_request(
    data: PathLike | OpenedFolder | None,
    model: PathLike | LoadedModel | None,
    shape: str | None,
    keywords: Mapping[str, Any],
    script_path: PathLike | None = None,
    overwrite: bool = False,
    args: Any = None,
    trainer: Any = None,
) -> FitRequest:
    given, batching = split_keywords(keywords, FitOptions, BatchOptions)
    _check_arguments(data, model, shape, batching, script_path, args, trainer)
    planner = None if data is None else Planner.open(data)
    world_size = batching.get("world_size")
    if trainer is not None:
        model, args = trainer.model, trainer.args
    if isinstance(model, LoadedModel):
        from dataprep.api import live

        chosen, given = live.read(model, args, given, trainer)
        if given.get("sharding") == "split" or not cards.count(given.get("gpu", "")):
            world_size = world_size or given.get("world_size")
    else:
        stored = planner.folder.manifest.tokenizer.model if planner else None
        chosen = fitting.Model(os.fspath(model or stored or ""))
    if planner and not world_size and not cards.count(given.get("gpu", "")):
        world_size = planner.options({}).world_size
    recipe = fitting.resolve_recipe(given, chosen.name, world_size)
    if shape is not None:
        return FitRequest(partial(fitting.of_shape, shape, chosen, recipe))
    if trainer is not None and (planner is None or trainer.train_dataset is not None):
        return FitRequest(live.estimate_for(trainer, batching, chosen, recipe))
    assert planner is not None
    options = fitting.with_ranks(planner.options(batching), recipe)
    if args is not None:
        options = live.trainer_options(planner, batching, args, recipe)
    is_filled, wanted = batching.get("rows_per_step") == FILL, None
    if script_path is not None:
        output = Output.script(script_path, overwrite)
        output.check()
        script.check_writable(output.path, chosen.name, recipe)
        options, run = _run_of(planner, options, is_filled, chosen.name, recipe)
        wanted = _Script(output, run, options.max_tokens or np.inf)
    batches = fitting.Batches(planner, options, is_filled)
    return FitRequest(partial(fitting.of_folder, batches, chosen, recipe), wanted)


def _check_arguments(
    data: Any, model: Any, shape: str | None, batching: Json, path: Any, args: Any, trainer: Any
) -> None:
    has_rows = data is not None or (trainer is not None and shape is None)
    if has_rows == (shape is not None) or (shape and batching.keys() - {"world_size"}):
        raise UsageError("Give either a prepared folder, with any batching flags, or --shape.")
    if trainer is not None and (model is not None or args is not None):
        raise UsageError("The trainer has its model and its args. Leave out model and args.")
    if args is not None and not isinstance(model, LoadedModel):
        raise UsageError("args goes with a loaded model. Pass that as model, or leave out args.")
    if path is not None and (data is None or trainer is not None or isinstance(model, LoadedModel)):
        raise UsageError(
            "A script trains a named model on a prepared folder. Give the folder and --model NAME."
        )


def _run_of(
    planner: Planner, options: BatchOptions, is_filled: bool, model: str, recipe: Recipe
) -> tuple[BatchOptions, script.Run]:
    """The script's steps, and the batching options that predict just those."""
    folder, stored = planner.folder, planner.folder.manifest.batching
    batches_in_step = recipe.accumulation * options.world_size
    batch_size = ceil_div(options.rows_per_step or script.ROWS_PER_STEP, batches_in_step)
    keywords = {
        name: getattr(options, name)
        for name in ("batch_size", "pad_to_multiple_of", "pack", "seed")
        if getattr(options, name) != getattr(stored, name)
    }
    if is_filled:
        keywords["rows_per_step"] = FILL
    elif options.rows_per_step:
        keywords["rows_per_step"] = options.rows_per_step
    else:
        options = replace(options, rows_per_step=batch_size * batches_in_step)
    run = script.Run(
        data=folder.path,
        model=model,
        out=f"{folder.path.resolve().name.removesuffix('.prepared')}.model",
        has_validation="validation" in folder.manifest.splits,
        batch_size=batch_size,
        accumulation=recipe.accumulation,
        batching=keywords,
    )
    return options, run


def _write(wanted: _Script, estimate: Estimate) -> Json | None:
    solution = estimate.solution(wanted.most_tokens, wanted.run.accumulation)
    path = wanted.output.path
    if solution is None:
        return None
    script.check_loadable(estimate.config, solution.recipe)
    script.check_trainable(solution)
    wanted.output.check()
    try:
        with atomic_file(path.resolve()) as file:
            file.write(script.text(solution, wanted.run, estimate.config).encode())
    except OSError as error:
        raise DataprepError(f"{path}: {error.strerror}. Check --script.") from None
    return {
        "path": str(path),
        "remedies": as_flags(joined(solution.remedies)),
        "recipe": solution.recipe.flags,
        "max_tokens": solution.max_tokens,
        "allocated_bytes": solution.assessment.peaks.allocated,
        "commands": script.commands(path, solution.recipe),
    }
