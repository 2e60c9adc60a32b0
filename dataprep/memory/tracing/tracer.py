"""Run one forward and backward pass on fake tensors, and record what it allocates.

The batch's rows and lengths are primes that divide none of the model's dimensions. So the way in
which each tensor grows with the batch can be read off its shape, and one trace serves all shapes.
"""

import gc
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from dataprep.errors import DataprepError, UsageError
from dataprep.memory import losses
from dataprep.memory.attention import has_flash, stock_attention
from dataprep.memory.precisions import DTYPES
from dataprep.memory.trace import Event, Masking, Trace, TraceSpec, repeat_layer
from dataprep.memory.tracing import fake_model, fused, stand_ins, torch_internals
from dataprep.memory.tracing.recorder import MOST_SHIFT, Recorder
from dataprep.support.hub import recurrent_layers
from dataprep.support.loaded_model import head_name, text_config, unwrapped
from dataprep.support.wording import first_line

# Trace sizes. The primes lie far apart, so that a length shifted by the model is recognized.
PRIMES = (251, 233, 223, 211, 199, 181, 173, 167, 157, 149, 139)
_MEASURE = "Measure it with dataprep.preflight."


def trace_pass(spec: TraceSpec, primes: tuple[int, ...] = PRIMES, shorten: bool = True) -> Trace:
    """With `shorten`, only a few of many like layers are traced, and the trace is lengthened."""
    try:
        with warnings.catch_warnings(action="ignore"):
            with torch.device("meta"):
                model = fake_model.load_model(spec)
                _check_traceable(model, spec)
                # Adapting is slow, so it comes last, unless it may treat like layers differently.
                repeats = fake_model.shorten(model) if shorten and not spec.adapter_config else []
                model = fake_model.adapted(model, spec)
                repeats = fake_model.shorten(model) if shorten and spec.adapter_config else repeats
            trace = _trace(model, spec, primes)
    except DataprepError:
        raise
    except Exception as error:  # a model's code may do anything that fake tensors can't
        raise DataprepError(
            f"A {spec.config.get('model_type')} model can't be traced with this recipe "
            f"({first_line(error)}). {torch_internals.version_notice() or _MEASURE}"
        ) from error
    _check_growth(trace, spec, primes)
    for repeat in reversed(repeats):
        if not (longer := repeat_layer(trace, *repeat)):
            return trace_pass(spec, primes, shorten=False)
        trace = longer
    return trace


def _check_traceable(model: Any, spec: TraceSpec) -> None:
    config = text_config(model)
    if config.is_encoder_decoder and spec.loss != "full":
        raise UsageError(f"--loss {spec.loss} is for causal models. Leave it out.")
    has_conv = any(
        isinstance(module, torch.nn.Conv1d)
        for part in fake_model.text_parts(model)
        for module in part.modules()
    )
    # A short convolution grows with the length as a matrix product does. A scan doesn't.
    kinds = recurrent_layers(config) or (["state-space"] if has_conv else [])
    if kinds := [kind for kind in kinds if kind != "conv"]:
        raise DataprepError(
            f"A {config.model_type} model has {kinds[0]} layers, whose memory depends on the "
            f"kernels that are installed, so it can't be predicted. {_MEASURE}"
        )


def _check_growth(trace: Trace, spec: TraceSpec, primes: tuple[int, ...]) -> None:
    """A model that cuts or pads its rows to a fixed size makes tensors that seem not to grow with
    the length. The prediction would then be too low for longer rows."""
    of_rows = [size for size in trace.sizes if size.powers[0]]
    fixed = sum(size.bytes for size in of_rows if not any(size.powers[1:]))
    if fixed > 0.02 * primes[0] * sum(size.bytes for size in of_rows if any(size.powers[1:])):
        raise DataprepError(
            f"A {spec.config.get('model_type')} model works on blocks of a fixed length, so one "
            f"trace can't show how its memory grows. {_MEASURE}"
        )


def _worst_masking(model: Any, spec: TraceSpec) -> Masking:
    """transformers drops the mask of a batch that has no padding, and then leaves grouped heads to
    the kernel. Under flash attention that saves memory. Without it, the math kernel runs."""
    precision = spec.precision if spec.autocast == "none" else spec.autocast
    if spec.autocast == "none" and spec.method == "qlora" and spec.kbit_preparation:
        precision = "fp32"
    for module in model.modules():
        if spec.attention == "sdpa" and getattr(module, "num_key_value_groups", 1) > 1:
            head_size = getattr(module, "head_dim", 0)
            dropout = getattr(module, "attention_dropout", 0.0)
            if not has_flash(precision, spec.capability, head_size, dropout):
                return "none"
    return "padded"


def _batch(shape: tuple[int, ...], is_seq2seq: bool, masking: str) -> dict[str, Any]:
    rows, length, target, _ = shape
    sides = {"input_ids": length, "labels": target if is_seq2seq else length}
    sides |= {"decoder_input_ids": target} if is_seq2seq else {}
    sides |= {"attention_mask": length} if masking == "padded" else {}
    sides |= {"position_ids": length} if masking == "packed" else {}
    batch = {name: torch.empty(rows, size, dtype=torch.int64) for name, size in sides.items()}
    return {**batch, "use_cache": False}


def _loss(model: Any, spec: TraceSpec, tile: int, stack: ExitStack) -> losses.Loss:
    if unwrapped(model).get_output_embeddings() is None:
        return losses.ScoreLoss()
    if spec.loss == "liger":
        stack.enter_context(fused.as_under_liger(unwrapped(model), tile, spec.liger_layers))
        return losses.OwnLoss(shift=True)
    if spec.has_own_loss:
        return losses.HandWrittenLoss()
    if spec.loss == "full":
        return losses.trainers_loss(model, spec.label_smoothing)
    if hasattr(unwrapped(model).get_output_embeddings(), "lora_A"):
        raise UsageError(
            f"trl's fused loss refuses an adapter on {head_name(model)}. Take that layer out of "
            "--lora-targets, or use --loss full.",
            ways_out=[["--loss", "full"]],
        )
    if (spec.cuda and spec.has_triton) or not (of_trl := losses.trl_tiled_loss()):
        return losses.TiledLoss(partial(fused.add_tiled_head, tile=tile))
    # trl's own code without Triton. As one tile, it is right for batches of up to a tile's tokens,
    # and too high for larger ones.
    stack.enter_context(patch("trl.kernels.chunked_logprob.TOKEN_CHUNK_SIZE", 2**62))
    return of_trl


def _evaluate(model: Any, loss: losses.Loss, batch: dict[str, Any], ranks: int) -> None:
    """On several ranks, Trainer pads the logits for `compute_metrics`, and gathers them."""
    model.eval()
    with torch.no_grad():
        if ranks == 1:
            loss(model, batch)
        else:
            logits = model(**batch).logits
            copies = [torch.empty_like(logits) for _ in range(1 + ranks)]
            del copies


def _trace(model: Any, spec: TraceSpec, primes: tuple[int, ...]) -> Trace:
    config, layers = text_config(model), [layer for s in fake_model.stacks(model) for layer in s]
    with ExitStack() as stack:
        stack.enter_context(torch_internals.fake_tensors())
        trace = Trace(
            fake_model.materialize(model, spec),
            attention=config._attn_implementation,  # noqa: SLF001 (transformers')
            stages=len(layers) + 2,
            is_head_tied=fake_model.is_head_tied(model),
            auto_class=fake_model.auto_class(unwrapped(model).config),
            masking=_worst_masking(model, spec) if spec.masking == "any" else spec.masking,
            warnings=list(fake_model.warnings_about(model, spec)),
        )
        if spec.method != "full":
            trains_head = spec.train_head and not spec.adapter_config
            trace.lora_targets = fake_model.lora_targets(model, spec)
            trace.trained_head = head_name(model) if trains_head else None
        if spec.loss != "full" and unwrapped(model).get_output_embeddings() is not None:
            trace.tile = fused.tile_of(spec.loss, unwrapped(model))
        dimensions = {size for weight in trace.weights for size in weight.shape if size}
        length, target, rows, tile, *_ = (
            p for p in primes if all(d % p and abs(d - p) > MOST_SHIFT for d in dimensions)
        )
        shape = 1 if spec.one_row else rows, length, target, tile
        recorder = Recorder(trace, shape, config.vocab_size, spec.cuda)
        recorder.mark_stages(layers)
        for parameter in (p for p in model.parameters() if p.requires_grad):
            parameter.register_post_accumulate_grad_hook(recorder.on_gradient)
        stack.enter_context(stand_ins.with_fake_experts())
        stack.enter_context(stock_attention())
        if spec.cuda:
            stack.enter_context(stand_ins.as_on_cuda(spec, trace))
        # transformers looks for packed rows in the positions, and fake tensors have no values.
        if spec.masking != "packed":
            finder = "transformers.masking_utils.find_packed_sequence_indices"
            stack.enter_context(patch(finder, lambda _: None))
        loss = _loss(model, spec, tile, stack)
        recorder.mark_return(model)
        dtype = DTYPES.get(spec.autocast)
        stack.enter_context(losses.as_in_trainer(model, loss, "cpu", dtype, spec.upcasts_outputs))
        held: list[Any] = []
        if spec.keeps_outputs:
            model.register_forward_hook(lambda _, __, outputs: held.append(outputs))
        stack.enter_context(stand_ins.without_layerdrop())
        # The collector would free tensors at moments that a real run doesn't share.
        gc.disable()
        stack.callback(gc.enable)
        known = [*model.parameters(), *model.buffers()]
        stack.enter_context(torch_internals.StorageWatcher(known, recorder.on_new))
        recorder.mark(Event.ENTER, 0)
        batch = _batch(shape, config.is_encoder_decoder, trace.masking)
        if spec.evaluating_ranks:
            batch["use_cache"] = spec.evaluates_with_cache
            _evaluate(model, loss, batch, spec.evaluating_ranks)
            recorder.mark(Event.FORWARD_DONE)
        else:
            held.append(loss(model, batch))
            recorder.mark(Event.FORWARD_DONE)
            recorder.mark(Event.REENTER, trace.stages - 1)
            held[-1].backward()
        del batch
        recorder.mark(Event.BACKWARD_DONE)
        held.clear()
        # A copy, since the tensors that are freed from here on would add events.
        return replace(trace, sizes=trace.sizes[:], events=trace.events[:])
