"""Run one forward and backward pass on fake tensors, and record what it allocates.

The batch's rows and lengths are primes that divide none of the model's dimensions. So the way in
which each tensor grows with the batch can be read off its shape, and one trace serves all shapes.
"""

import gc
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from dataprep.core.wording import first_line
from dataprep.errors import DataprepError
from dataprep.memory.trace import Event, TensorSize, Trace, TraceSpec
from dataprep.memory.tracing import fake_model, stand_ins, torch_internals

# They are more than 2 apart, so that a length that the model shifts by one is still recognized.
_PRIMES = (251, 233, 223, 211, 199, 181, 173, 167, 157)


class _Recorder:
    """Writes each allocation and free into a trace, with sizes as functions of the shape."""

    def __init__(
        self, trace: Trace, shape: tuple[int, int, int], vocabulary: int, cuda: bool
    ) -> None:
        self.trace, self._shape, self._vocabulary, self._cuda = trace, shape, vocabulary, cuda
        self._indexes: dict[int, int] = {}
        # Autograd adds gradients in place, but allocates the sum in a dispatch mode. To match a
        # real run, the first term is freed before the sum. This holds the sum's event and the term.
        self._sum: tuple[int, int | None] = (-1, None)

    def _size(self, tensor: Any) -> TensorSize:
        powers, factor = [0, 0, 0], 1
        for dimension in tensor.shape:
            for axis, prime in enumerate(self._shape):
                is_shifted = axis > 0 and abs(dimension - prime) == 1
                while prime > 1 and dimension and (dimension % prime == 0 or is_shifted):
                    step = dimension if is_shifted else prime
                    dimension, factor, is_shifted = dimension // step, factor * step, False
                    powers[axis] += 1
        is_logits = any(powers) and tensor.shape[-1] == self._vocabulary
        size = tensor.untyped_storage().nbytes() / factor
        rows, length, target = powers
        return TensorSize(size, (rows, length, target), "logits" if is_logits else "activations")

    def _add(self, size: TensorSize) -> int:
        self.trace.sizes.append(size)
        self.mark(Event.ALLOCATE, len(self.trace.sizes) - 1)
        return len(self.trace.sizes) - 1

    def mark(self, kind: Event, index: int = 0) -> None:
        self.trace.events.append((kind, index))

    def on_new(self, tensor: Any, operator: Any, arguments: Any) -> Callable[[], None]:
        size = self._size(tensor)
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

    def on_gradient(self, parameter: Any) -> None:
        index = self._indexes[torch_internals.storage_key(parameter.grad)]
        self.trace.sizes[index] = self.trace.sizes[index]._replace(category="gradients")
        self.mark(Event.GRADIENT_DONE, index)


def _batch(shape: tuple[int, int, int], is_seq2seq: bool, masking: str) -> dict[str, Any]:
    rows, length, target = shape
    sides = {"input_ids": length, "labels": target if is_seq2seq else length}
    sides |= {"decoder_input_ids": target} if is_seq2seq else {}
    sides |= {"attention_mask": length} if masking == "padded" else {}
    sides |= {"position_ids": length} if masking == "packed" else {}
    return {name: torch.empty(rows, size, dtype=torch.int64) for name, size in sides.items()}


def trace_pass(spec: TraceSpec) -> Trace:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _trace_pass(spec)
    except DataprepError:
        raise
    except Exception as error:  # a model's code may do anything that fake tensors can't
        raise DataprepError(
            f"A {spec.config.get('model_type')} model can't be traced with this recipe "
            f"({first_line(error)}). "
            f"{torch_internals.version_notice() or 'Measure it with dataprep.preflight.'}"
        ) from error


def _trace_pass(spec: TraceSpec) -> Trace:
    with torch.device("meta"):
        model = fake_model.build_model(spec)
    config = model.config if model.config.is_encoder_decoder else model.config.get_text_config()
    with ExitStack() as stack:
        stack.enter_context(torch_internals.fake_tensors())
        attention = config._attn_implementation  # noqa: SLF001 (transformers')
        trace = Trace(fake_model.materialize(model, spec), attention)
        dimensions = {size for weight in trace.weights for size in weight.shape if size}
        length, target, rows, *_ = (
            p for p in _PRIMES if all(d % p and abs(d - p) > 1 for d in dimensions)
        )
        shape = 1 if spec.one_row else rows, length, target
        recorder = _Recorder(trace, shape, config.vocab_size, spec.cuda)
        for parameter in (p for p in model.parameters() if p.requires_grad):
            parameter.register_post_accumulate_grad_hook(recorder.on_gradient)
        if spec.cuda:
            stack.enter_context(stand_ins.as_on_cuda(spec.expands_heads))
        # transformers looks for packed rows in the positions, and fake tensors have no values.
        if spec.masking != "packed":
            finder = "transformers.masking_utils.find_packed_sequence_indices"
            stack.enter_context(patch(finder, lambda _: None))
        # The collector would free tensors at moments that a real run doesn't share.
        gc.disable()
        stack.callback(gc.enable)
        known = [*model.parameters(), *model.buffers()]
        stack.enter_context(torch_internals.StorageWatcher(known, recorder.on_new))
        batch = _batch(shape, config.is_encoder_decoder, spec.masking)
        dtype = fake_model.DTYPES.get(spec.autocast)
        with torch.autocast("cpu", dtype=dtype, enabled=dtype is not None):
            outputs = model(**batch, use_cache=False)
        if dtype is not None:
            outputs.logits = outputs.logits.float()  # as accelerate does
        loss = outputs.loss
        held = [value for name, value in outputs.items() if name != "loss"]
        del outputs
        if not spec.keeps_outputs:
            held.clear()
        recorder.mark(Event.FORWARD_DONE)
        loss.backward()
        del batch
        recorder.mark(Event.BACKWARD_DONE)
        del loss, held
        # A copy, since the tensors that are freed from here on would add events.
        return replace(trace, sizes=trace.sizes[:], events=trace.events[:])
