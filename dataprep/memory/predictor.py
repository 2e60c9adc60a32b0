"""From a recipe to its runs. Tracing patches torch, so it happens in processes of its own."""

import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import loky
import numpy as np

from dataprep.core.aliases import Json
from dataprep.core.model_config import hub_answers, read_config
from dataprep.core.processes import local_pool, start_without
from dataprep.core.wording import first_line
from dataprep.errors import DataprepError
from dataprep.memory.timeline import Loop, Run
from dataprep.memory.trace import Network, Trace
from dataprep.options import FitOptions
from dataprep.planning.shapes import BatchShape


def _start(parent: int) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Importing bitsandbytes reaches for the Hub; the others only take time.
    start_without(parent, "bitsandbytes", "scipy", "sklearn", "torchvision", "deepspeed")


def _config(name: str) -> Json:
    path = Path(name).expanduser()
    try:
        if path.is_file():
            config = json.loads(path.read_bytes())
        else:
            config = read_config(name, offline=path.is_dir() or not hub_answers())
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


def _trace(network: Network) -> tuple[Trace, str | None]:
    try:
        from dataprep.memory.tracing import torch_internals, tracer
    except ImportError as error:
        raise DataprepError(
            f"This version of torch lacks a private part that the prediction uses "
            f"({first_line(error)}). Install torch 2.13."
        ) from None
    return tracer.trace_pass(network), torch_internals.version_notice()


class Predictor:
    def __init__(self, pool: Any, model: str) -> None:
        self._pool = pool
        self.config: Json = pool.submit(_config, model).result()
        self.masking = "padded"
        self.notice: str | None = None
        self._traces: dict[str, Future[tuple[Trace, str | None]]] = {}
        self._runs: dict[tuple[FitOptions, bool, str], Run] = {}

    def _network(self, recipe: FitOptions, one_row: bool) -> Network:
        shared = {
            f.name: getattr(recipe, f.name) for f in fields(Network) if hasattr(recipe, f.name)
        }
        return Network(config=self.config, masking=self.masking, one_row=one_row, **shared)  # type: ignore[arg-type]

    def start(self, recipes: Iterable[FitOptions], one_row: bool) -> None:
        """Begin the traces that will be needed, so that they share the cores."""
        for network in (self._network(recipe, one_row) for recipe in recipes):
            if repr(network) not in self._traces:
                self._traces[repr(network)] = self._pool.submit(_trace, network)

    def run(self, recipe: FitOptions, one_row: bool) -> Run:
        key = recipe, one_row, self.masking
        if key not in self._runs:
            self.start([recipe], one_row)
            network = self._network(recipe, one_row)
            trace, self.notice = self._traces[repr(network)].result()
            loop = Loop(optimizer=recipe.optimizer, accumulation=recipe.accumulation)
            self._runs[key] = Run(trace, network, loop)
        return self._runs[key]

    def worst(self, recipe: FitOptions, shapes: np.ndarray) -> tuple[BatchShape, float]:
        """Of these (rows, length, target length), the one that needs most, and its live bytes."""
        peaks = np.zeros(len(shapes))
        for one_row in (False, True):
            if (own := (shapes[:, 0] == 1) == one_row).any():
                peaks[own] = self.run(recipe, one_row).peaks(shapes[own])
        return BatchShape(*shapes[peaks.argmax()].tolist()), float(peaks.max())


@contextmanager
def open_predictor(model: str) -> Iterator[Predictor]:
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
