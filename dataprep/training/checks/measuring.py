"""Measure the peak of memory in use, on each device that holds a part of a model."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dataprep.memory.tracing.torch_internals import StorageWatcher, storage_key


@contextmanager
def measuring(model: Any) -> Iterator[Callable[[], dict[str, int]]]:
    """Yields a function that gives each device's peak so far, in bytes."""
    tensors = [*model.parameters(), *model.buffers()]
    if gpus := sorted({str(t.device) for t in tensors if t.device.type == "cuda"}):
        for gpu in gpus:
            torch.cuda.reset_peak_memory_stats(gpu)
        yield lambda: {gpu: int(torch.cuda.max_memory_allocated(gpu)) for gpu in gpus}
        return
    live: Counter[str] = Counter()
    for tensor in {storage_key(tensor): tensor for tensor in tensors}.values():
        live[str(tensor.device)] += tensor.untyped_storage().nbytes()
    peaks = dict(live)

    def on_new(tensor: Any, *_: Any) -> Callable[[], None]:
        device, size = str(tensor.device), tensor.untyped_storage().nbytes()
        live[device] += size
        peaks[device] = max(peaks.get(device, 0), live[device])
        return lambda: live.subtract({device: size})

    with StorageWatcher(tensors, on_new):
        yield lambda: peaks
