"""Write what a pass on fake tensors allocates into a trace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from dataprep.memory.trace import Event, TensorSize, Trace
from dataprep.memory.tracing import torch_internals

# A model may shift a length by one for its labels, or pad it by a convolution's width.
MOST_SHIFT = 3


class Recorder:
    """Writes each allocation and free into a trace, with sizes as functions of the shape."""

    def __init__(self, trace: Trace, shape: tuple[int, ...], vocabulary: int, cuda: bool) -> None:
        self.trace, self._shape, self._vocabulary, self._cuda = trace, shape, vocabulary, cuda
        self._indexes: dict[int, int] = {}
        # Autograd adds gradients in place, but allocates the sum in a dispatch mode. To match a
        # real run, the first term is freed before the sum. This holds the sum's event and the term.
        self._sum: tuple[int, int | None] = (-1, None)

    def size(self, tensor: Any) -> TensorSize:
        powers, factor = [0] * len(self._shape), 1
        for dimension in tensor.shape:
            for axis, prime in enumerate(self._shape):
                is_shifted = axis in (1, 2) and 0 < abs(dimension - prime) <= MOST_SHIFT
                while prime > 1 and dimension and (dimension % prime == 0 or is_shifted):
                    step = dimension if is_shifted else prime
                    dimension, factor, is_shifted = dimension // step, factor * step, False
                    powers[axis] += 1
        is_logits = powers[3] or (any(powers) and tensor.shape[-1] == self._vocabulary)
        size = tensor.untyped_storage().nbytes() / factor
        return TensorSize(size, tuple(powers), "logits" if is_logits else "activations")

    def _add(self, size: TensorSize) -> int:
        self.trace.sizes.append(size)
        self.mark(Event.ALLOCATE, len(self.trace.sizes) - 1)
        return len(self.trace.sizes) - 1

    def mark(self, kind: Event, index: int = 0) -> None:
        self.trace.events.append((kind, index))

    def on_new(self, tensor: Any, operator: Any, arguments: Any) -> Callable[[], None]:
        size = self.size(tensor)
        index = self._indexes[torch_internals.storage_key(tensor)] = self._add(size)
        self._sum = (-1, None)
        if self._cuda and torch_internals.is_softmax_backward(operator):
            self.mark(Event.FREE, self._add(size))  # CUDA's kernel first multiplies its two inputs
        if torch_internals.sums_gradients(operator) and arguments[0].shape == tensor.shape:
            first = self._indexes.get(torch_internals.storage_key(arguments[0]))
            self._sum = len(self.trace.events) - 1, first
        return lambda: self._free(index)

    def _free(self, index: int) -> None:
        place, first_term = self._sum
        events = self.trace.events
        events.insert(place if index == first_term else len(events), (Event.FREE, index))

    def mark_stages(self, layers: list[Any]) -> None:
        """Hook the layers, so that the trace shows where each begins in either pass."""
        for stage, layer in enumerate(layers, 1):
            layer.register_forward_pre_hook(partial(self._enter, stage))
            layer.register_forward_hook(partial(self._leave, stage))

    def mark_return(self, model: Any) -> None:
        """A hook would come too late: after accelerate has upcast the outputs."""
        inner = model.forward

        def forward(**inputs: Any) -> Any:
            outputs = inner(**inputs)
            self.mark(Event.RETURN)
            if outputs.get("logits") is not None:
                self.trace.logits = self.size(outputs.logits)
            return outputs

        model.forward = forward

    def _enter(self, stage: int, layer: Any, inputs: Any) -> None:
        if not torch_internals.is_in_backward():  # where checkpointing runs the layer again
            self.mark(Event.ENTER, stage)
            if stage == 1 and inputs:
                self.trace.layer_input = self.size(inputs[0])
                self._on_gradient_of(inputs, reenter=0)

    def _leave(self, stage: int, layer: Any, inputs: Any, outputs: Any) -> None:
        if not torch_internals.is_in_backward():
            self._on_gradient_of(outputs, reenter=stage)
            if stage == self.trace.stages - 2:
                self.mark(Event.ENTER, stage + 1)

    def _on_gradient_of(self, values: Any, reenter: int) -> None:
        hidden = next(iter(values), None) if isinstance(values, tuple) else values
        if isinstance(hidden, torch.Tensor) and hidden.requires_grad:
            hidden.register_hook(lambda _: self.mark(Event.REENTER, reenter))

    def on_gradient(self, parameter: Any) -> None:
        index = self._indexes[torch_internals.storage_key(parameter.grad)]
        self.trace.sizes[index] = self.trace.sizes[index]._replace(category="gradients")
        self.mark(Event.GRADIENT_DONE, index)
