"""Run a trainer's own code for a trial, and leave no trace of it."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy, deepcopy
from typing import Any

import numpy as np
import torch

from dataprep.training.trainer.patching import replaced

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
# A longer list or dict is data, and too slow to copy.
_LONGEST_COPIED = 10_000


@contextmanager
def keeping_random_state(device: Any) -> Iterator[None]:
    """Python's, NumPy's and torch's global generators end as they began."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    accelerators = [] if device.type in ("cpu", "mps") else [device]
    device_type = device.type if accelerators else "cpu"
    try:
        with torch.random.fork_rng(accelerators, device_type=device_type):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


@contextmanager
def keeping_attributes(owner: Any) -> Iterator[None]:
    """Restore an object's attributes after the block, with the contents of its lists, dicts and
    random generators. A trainer's subclass may count calls or collect losses in those."""
    attributes = getattr(owner, "__dict__", None)
    if not isinstance(attributes, dict):
        yield
        return
    before = dict(attributes)
    attributes.update({name: _copied(value) for name, value in before.items()})
    try:
        yield
    finally:
        attributes.clear()
        attributes.update(before)


def _copied(value: Any) -> Any:
    if isinstance(value, _GENERATORS):
        return deepcopy(value)
    if isinstance(value, torch.Generator):
        return value.clone_state()
    if type(value) is list and len(value) <= _LONGEST_COPIED:
        return list(value)
    if type(value) in (dict, defaultdict, Counter) and len(value) <= _LONGEST_COPIED:
        twin = copy(value)
        for key, item in value.items():
            twin[key] = _copied(item)
        return twin
    return value


@contextmanager
def unrecorded(trainer: Any) -> Iterator[None]:
    """Inside this block, the trainer changes no log, no metric and no random generator."""
    with keeping_random_state(trainer.args.device), keeping_attributes(trainer):
        trainer.log = lambda *args, **keywords: None
        yield


@contextmanager
def gathering_nothing(trainer: Any) -> Iterator[None]:
    """A gather returns this rank's own values. Ranks have pieces of different sizes, and a real
    gather of one value for each row would abort on them."""

    def own(values: Any, *args: Any, **keywords: Any) -> Any:
        return values

    with replaced(trainer.accelerator, gather=own, gather_for_metrics=own):
        yield


@contextmanager
def without_dropout(trainer: Any, model: Any, is_training: bool) -> Iterator[None]:
    """Put the layers into evaluation mode. The outermost modules still say `is_training`, since a
    trainer asks them which loss to compute. So does batch normalization, which couples a batch's
    rows only in training, but it keeps no statistics of the trial."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    model.training = trainer.model.training = is_training
    try:
        with ExitStack() as stack:
            stack.enter_context(replaced(model, train=lambda mode=True: model))
            for module in modes:
                if is_training and hasattr(module, "track_running_stats"):
                    stack.enter_context(replaced(module, training=True, track_running_stats=False))
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
