"""Get the timeline of each recipe. Tracing patches torch, so it runs in processes of its own."""

import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np

from dataprep.errors import DataprepError
from dataprep.memory.recipe import Recipe
from dataprep.memory.timeline import Timeline
from dataprep.memory.trace import Masking, Trace, TraceSpec
from dataprep.planning.shapes import BatchShape
from dataprep.support import hub
from dataprep.support.aliases import Json
from dataprep.support.hub import read_config, stop_ids
from dataprep.support.processes import local_pool, start_worker_hiding
from dataprep.support.wording import first_line


def _start(parent: int) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Importing bitsandbytes reaches for the Hub; the others only take time.
    start_worker_hiding(parent, "bitsandbytes", "scipy", "sklearn", "torchvision", "deepspeed")
    os.environ["USE_HUB_KERNELS"] = "0"


def _config(name: str) -> Json:
    path = Path(name).expanduser()
    try:
        if path.is_file():
            config = json.loads(path.read_bytes())
        else:
            config = read_config(name, offline=hub.fetch([(name, ["config.json"])]))
    except ValueError as error:
        raise DataprepError(
            f"{name} is not JSON ({first_line(error)}). Name a config.json."
        ) from None
    if not isinstance(config, dict) or "model_type" not in config:
        raise DataprepError(
            f"Model {name}: no config.json was found, in a folder or on the Hub. Check the name "
            "and your access, or name a folder that holds the file."
        )
    return config


def _stop_ids(name: str, config: Json) -> list[int]:
    is_file = Path(name).expanduser().is_file()
    return stop_ids(name, config, is_file or hub.fetch([(name, ["generation_config.json"])]))


def _trace(spec: TraceSpec) -> tuple[Trace, str | None]:
    try:
        from dataprep.memory.tracing import torch_internals, tracer
    except ImportError as error:
        raise DataprepError(
            f"This version of torch lacks a private part that the prediction uses "
            f"({first_line(error)}). Install torch 2.13."
        ) from None
    return tracer.trace_pass(spec), torch_internals.version_notice()


class Worst(NamedTuple):
    """The shape that needs most memory, and the timeline of the GPU on which it does."""

    live_bytes: float
    shape: BatchShape
    timeline: Timeline


class Predictor:
    """Traces one model under any recipes, each only once."""

    def __init__(self, pool: Any, model: str | Json) -> None:
        """`model` is a name, or a config."""
        self._pool = pool
        self.config: Json = (
            pool.submit(_config, model).result() if isinstance(model, str) else model
        )
        self.masking: Masking = "padded"
        self.version_warning: str | None = None
        self._traces: dict[str, Future[tuple[Trace, str | None]]] = {}
        self._timelines: dict[tuple[Recipe, bool, str], list[Timeline]] = {}

    def _spec(self, recipe: Recipe, one_row: bool) -> TraceSpec:
        is_stock = recipe.has_stock_attention and recipe.attention == "sdpa"
        masking = "any" if is_stock else self.masking
        return recipe.trace_spec(self.config, masking=masking, one_row=one_row)

    def stop_ids(self, name: str) -> list[int]:
        """The ids at which the model of this name stops generating."""
        return list(self._pool.submit(_stop_ids, name, self.config).result())

    def start_traces(self, recipes: Iterable[Recipe], one_row: bool) -> None:
        """Begin the traces that will be needed, so that they share the cores."""
        for spec in (self._spec(recipe, one_row) for recipe in recipes):
            if repr(spec) not in self._traces:
                self._traces[repr(spec)] = self._pool.submit(_trace, spec)

    def _traced(self, recipe: Recipe, one_row: bool) -> Trace:
        self.start_traces([recipe], one_row)
        trace, self.version_warning = self._traces[repr(self._spec(recipe, one_row))].result()
        return trace

    def timelines(self, recipe: Recipe, one_row: bool) -> list[Timeline]:
        """A timeline for each GPU of a split model. Otherwise one timeline for all ranks."""
        key = recipe, one_row, self.masking
        if key not in self._timelines:
            recipe.check()
            trace, reference = self._traced(recipe, one_row), None
            if recipe.has_reference_pass:
                reference = self._traced(recipe.evaluating(), one_row)
            spec, loop = self._spec(recipe, one_row), recipe.loop()
            gpus = range(recipe.world_size if recipe.sharding == "split" else 1)
            self._timelines[key] = [Timeline(trace, spec, loop, gpu, reference) for gpu in gpus]
        return self._timelines[key]

    def worst(self, recipe: Recipe, shapes: np.ndarray) -> Worst:
        found = []
        for one_row in (False, True):
            if len(chosen := shapes[(shapes[:, 0] == 1) == one_row]):
                for timeline in self.timelines(recipe, one_row):
                    peaks = timeline.peaks(chosen)
                    shape = BatchShape(*chosen[peaks.argmax()].tolist())
                    found.append(Worst(float(peaks.max()), shape, timeline))
        return max(found, key=attrgetter("live_bytes"))


@contextmanager
def open_predictor(model: str | Json) -> Iterator[Predictor]:
    if not all(map(find_spec, ("torch", "peft"))):
        raise DataprepError(
            "Predicting memory needs torch and peft. "
            'In a clone of dataprep, run: pip install ".[fit]"'
        )
    pool = local_pool(min(loky.cpu_count(), 2), _start)
    try:
        yield Predictor(pool, model)
    except BrokenExecutor:
        raise DataprepError(
            "The process that traces the model died. Free some memory, and retry."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)
