"""What the same rows would cost under the usual ways of batching."""

import numpy as np

from dataprep.core.ragged import Ints
from dataprep.planning.shapes import Shapes

# transformers' group_by_length sorts within windows of up to this many batches.
_GROUP_WINDOW_BATCHES = 50


def whole_dataset(lengths: Ints, targets: Ints, batch_size: int) -> Shapes:
    """Every row padded to the longest of all."""
    starts = np.arange(0, len(lengths), batch_size)
    longest = (np.full(len(starts), int(side.max())) for side in (lengths, targets))
    return Shapes(np.diff(starts, append=len(lengths)), *longest)


def shuffled(lengths: Ints, targets: Ints, batch_size: int, order: Ints) -> Shapes:
    """Batches of a fixed size in the given order, each padded to its longest row."""
    return Shapes.of_runs(np.arange(0, len(order), batch_size), lengths[order], targets[order])


def length_grouped(lengths: Ints, targets: Ints, batch_size: int, order: Ints) -> Shapes:
    window = batch_size * max(min(len(order) // (batch_size * 4), _GROUP_WINDOW_BATCHES), 1)
    whole = len(order) // window * window
    windows = (order[:whole].reshape(-1, window), order[whole:].reshape(1, -1))
    grouped = [
        np.take_along_axis(w, np.argsort(-lengths[w], kind="stable"), 1).ravel() for w in windows
    ]
    return shuffled(lengths, targets, batch_size, np.concatenate(grouped))
