"""Put the predictions and the labels of a batch's pieces back into the shape of the batch."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.training.limiting.batches import Batch
from dataprep.training.limiting.pieces import Piece

# The length that a dimension of a model's output follows. None for a fixed size, as of classes.
Axis = Literal["source", "target"] | None
# For finding the axes, a second trial is this much wider in its source and in its target.
WIDER = {"source": 1, "target": 2}


def map_tensors(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function to the matching tensors of outputs that are nested alike. What is no tensor,
    such as a cache, is taken from the first."""
    if torch.is_tensor(first):
        return function(first, *others)
    if isinstance(first, Mapping):
        return {key: map_tensors(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, list | tuple):
        parts = zip(first, *others, strict=True)
        return type(first)(map_tensors(function, *part) for part in parts)
    return first


def restore(
    outputs: list[tuple[Piece, Any]], batch: Batch, axes: tuple[Axis, ...], fill: int = 0
) -> Any:
    """One output tensor of each piece, as the tensor that the whole batch would have given. `axes`
    describes the dimensions after the first. Places that were padding get `fill`."""
    piece, like = outputs[0]
    # An output may be shorter than the inputs, as one for each predicted token is, or longer.
    widths = {"source": piece.width, "target": piece.target_width}
    extras = [
        size - widths.get(axis or "", 0) for size, axis in zip(like.shape[1:], axes, strict=True)
    ]
    widths = {"source": batch.width, "target": batch.target_width}
    sizes = [widths.get(axis or "", 0) + extra for extra, axis in zip(extras, axes, strict=True)]
    whole = like.new_full((batch.lines, *sizes), fill)
    number = batch.rows[0].batch
    for piece, tensor in outputs:
        for row, sequence, line, column in piece.placements():
            if row.batch != number:
                continue
            here: list[Any] = [line]
            there: list[Any] = [sequence.line]
            for axis, extra in zip(axes, extras, strict=True):
                if axis == "source":
                    here.append(slice(column, column + len(sequence) + extra))
                    there.append(slice(sequence.column, sequence.column + len(sequence) + extra))
                else:
                    span = slice(row.target_length + extra if axis else None)
                    here.append(span)
                    there.append(span)
            whole[tuple(there)] = tensor[tuple(here)]
    return whole


def restore_rows(outputs: list[tuple[Piece, Any]]) -> Any:
    """Outputs with as many items for each row of one batch, in the order of the batch's rows."""
    items = {}
    for piece, tensor in outputs:
        for row, part in zip(piece.rows, tensor.chunk(len(piece.rows)), strict=True):
            items[row.place] = part
    return torch.cat([items[place] for place in sorted(items)])


def axes_of(narrow: Any, wider: Any) -> tuple[Axis, ...]:
    """The axis of each dimension after the first, from one output at two widths. One size alone
    can't tell, since a piece may be as wide as the model has classes."""
    by_growth: dict[int, Axis] = {WIDER["source"]: "source", WIDER["target"]: "target"}
    sizes = zip(narrow.shape[1:], wider.shape[1:], strict=True)
    return tuple(by_growth.get(after - before) for before, after in sizes)


def whole_output(batch: Batch, pieces: list[Piece], axes: tuple[Axis, ...], *tensors: Any) -> Any:
    """Join the pieces of one output, such as the logits. The batch's padding is filled with 0."""
    if tensors[0].ndim == 0:  # an auxiliary loss
        return torch.stack(tensors).mean()
    outputs = list(zip(pieces, tensors, strict=True))
    if all(len(tensor) == piece.shape.rows for piece, tensor in outputs):
        return restore(outputs, batch, axes)
    if all(len(tensor) == len(piece.rows) for piece, tensor in outputs):
        return restore_rows(outputs)
    return torch.cat(tensors)  # an item for each token, as the experts' router gives


def whole_generation(pieces: list[Piece], pad_id: int, *tensors: Any) -> Any:
    """Generated ids, padded to the longest, as `generate` pads a whole batch."""
    width = max(tensor.shape[1] for tensor in tensors)
    padded = [_widened(tensor, width, pad_id) for tensor in tensors]
    return restore_rows(list(zip(pieces, padded, strict=True)))


def whole_labels(batch: Batch, pieces: list[Piece], *tensors: Any) -> Any:
    """The batch's labels. A trainer returns one of its inputs as the labels, so that input is taken
    from the batch. Seq2SeqTrainer also pads the labels to the generated length."""
    inputs = [piece.inputs() for piece in pieces]
    for key in sorted(batch.inputs, key=lambda key: "label" not in key):
        if all(map(_begins_with, tensors, (of_piece[key] for of_piece in inputs))):
            whole = batch.inputs[key].to(tensors[0].device)
            for tensor, of_piece in zip(tensors, inputs, strict=True):
                if tensor.shape != of_piece[key].shape:
                    whole = _widened(whole, tensor.shape[1], int(tensor[0, -1]))
            return whole
    if tensors[0].ndim != 2:
        return restore_rows(list(zip(pieces, tensors, strict=True)))
    axis: Axis = "target" if batch.target_width else "source"
    return restore(list(zip(pieces, tensors, strict=True)), batch, (axis,), IGNORED_LABEL)


def _begins_with(tensor: Any, given: Any) -> bool:
    if not torch.is_tensor(given) or given.ndim != tensor.ndim:
        return False
    start = tensor[:, : given.shape[1]] if tensor.ndim == 2 else tensor
    return bool(torch.equal(start.cpu(), given.cpu().to(start.dtype)))


def _widened(tensor: Any, width: int, fill: int) -> Any:
    return torch.nn.functional.pad(tensor, (0, max(width - tensor.shape[1], 0)), value=fill)
