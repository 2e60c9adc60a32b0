"""Run the worst batches once, before training, and name what is misconfigured."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from dataprep.core.loaded_model import checkpointing_switch, is_checkpointed, text_config, unwrapped
from dataprep.memory.losses import TiledLoss, as_in_trainer
from dataprep.memory.optimizers import state_sizes
from dataprep.planning.shapes import BatchShape
from dataprep.training import parallelism
from dataprep.training.checks.measuring import measuring
from dataprep.training.checks.preflight_result import Preflight
from dataprep.training.loader.padding import Batch
from dataprep.training.trainer import arguments


def _static_mistakes(model: Any, args: Any, wants_checkpointing: bool) -> Iterator[str]:
    """The mistakes that show without running the model."""
    inner = unwrapped(model)
    checkpoints = is_checkpointed(inner) or wants_checkpointing
    # Trainer sets both the mode and the cache for itself.
    if args is None and is_checkpointed(inner) and not inner.training:
        yield "Gradient checkpointing is not active in evaluation mode. Call model.train()."
    if checkpoints and getattr(args, "use_cache", getattr(text_config(model), "use_cache", False)):
        yield "use_cache is on, which can't work with gradient checkpointing. Set it to False."
    named = list(model.named_parameters())
    if any("lora_" in name for name, _ in named):
        meant = ("lora_", "modules_to_save", "trainable_tokens")
        matrices = [(name, p) for name, p in named if p.requires_grad and p.ndim > 1]
        unfrozen = [(name, p) for name, p in matrices if not any(m in name for m in meant)]
        if unfrozen:
            yield (
                f"{sum(p.numel() for _, p in unfrozen):,} base weights are not frozen under LoRA, "
                f"from {unfrozen[0][0]} on, and each needs a gradient and optimizer state. Call "
                "requires_grad_(False) on them."
            )


@contextmanager
def _restoring_state(model: Any) -> Iterator[None]:
    gradients = {parameter: parameter.grad for parameter in model.parameters()}
    modes = {module: module.training for module in model.modules()}
    # Only a norm's running statistics change in a forward pass.
    statistics = {
        b: b.clone() for m in modes if getattr(m, "track_running_stats", 0) for b in m.buffers()
    }
    devices = sorted({p.device.index for p in gradients if p.device.type == "cuda"})
    try:
        with torch.random.fork_rng(devices), torch.enable_grad():
            model.train()
            model.zero_grad()
            yield
    finally:
        for parameter, gradient in gradients.items():
            parameter.grad = gradient
        for module, training in modes.items():
            module.training = training
        for buffer, saved in statistics.items():
            buffer.copy_(saved)


@contextmanager
def _checkpointing_from_args(model: Any, args: Any) -> Iterator[None]:
    inner = unwrapped(model)
    if not arguments.checkpoints(args) or is_checkpointed(inner):
        yield
        return
    had_hooks = bool(getattr(inner, "_require_grads_hooks", None))
    of_torch, of_layers = arguments.checkpointing_settings(args)
    checkpointing_switch(inner, "enable")(of_torch or None, **of_layers)
    try:
        yield
    finally:
        checkpointing_switch(inner, "disable")()
        if not had_hooks and getattr(inner, "_require_grads_hooks", None):
            inner.disable_input_require_grads()


def _held_throughout(model: Any, args: Any, optimizer: str) -> list[Any]:
    """Buffers the size of the optimizer's state and, on several ranks, of DDP's buckets."""
    modules = model.modules() if args is not None else ()  # only Trainer widens their state
    embeddings = {m.weight for m in modules if isinstance(m, torch.nn.Embedding)}
    has_buckets = getattr(args, "world_size", 1) > 1
    return [
        torch.empty(size, dtype=torch.uint8, device=p.device)
        for p in model.parameters()
        if p.requires_grad
        for size in state_sizes(p.shape, p.element_size(), optimizer, p in embeddings)
        + [p.nbytes] * has_buckets
    ]


def obstacle(model: Any, args: Any) -> str | None:
    """Why one process can't run the step as the trainer will."""
    stage = parallelism.zero_settings(args).get("stage")
    if stage or parallelism.fsdp_version(args) or parallelism.is_sharded(model):
        name = f"ZeRO-{stage}" if stage else "FSDP or ZeRO-3"
        return (
            f"preflight can't run under {name}, where the ranks share a step's memory. "
            "dataprep.fit(data, model=model, args=args) predicts it."
        )
    if all(parameter.is_meta for parameter in model.parameters()):
        return "preflight can't run a model on the meta device. Load its weights first."
    return None


def run_preflight(
    model: Any,
    batches: list[tuple[BatchShape, Batch]],
    args: Any,
    optimizer: str | None,
    wants_checkpointing: bool,
    may_accumulate: bool,
) -> Preflight:
    """`may_accumulate` says that a step can have several batches, whatever `args` says."""
    model = getattr(model, "module", model)  # inside DDP, the ranks would wait for each other
    inner, result = unwrapped(model), Preflight()
    asked = (arguments.checkpoints(owner) for owner in (args, inner.config))
    wants_checkpointing = wants_checkpointing or is_checkpointed(inner) or any(asked)
    result.problems += _static_mistakes(model, args, wants_checkpointing)
    device = inner.get_input_embeddings().weight.device
    loss, dtype = arguments.loss_of(model, args), arguments.autocast_dtype(args)
    optimizer = optimizer or arguments.optimizer_of(args) or "adamw"
    accumulates = may_accumulate or args is None or arguments.asked_accumulation(args) > 1
    if getattr(args, "use_liger_kernel", False) and not isinstance(loss, TiledLoss):
        from transformers.integrations.liger import apply_liger_kernel

        apply_liger_kernel(model, args.liger_kernel_config)  # as Trainer will, and for good
    calls = 0

    def count_call(*_: Any) -> None:
        nonlocal calls
        calls += 1

    with ExitStack() as stack:
        stack.enter_context(_restoring_state(model))
        stack.enter_context(_checkpointing_from_args(model, args))
        # A layer that is called during the backward pass shows that checkpointing is active.
        for layer in inner.modules():
            if isinstance(layer, torch.nn.Linear | torch.nn.LayerNorm):
                stack.enter_context(layer.register_forward_pre_hook(count_call))
        stack.enter_context(as_in_trainer(model, loss, device.type, dtype))
        peaks = stack.enter_context(measuring(model))
        shape, state, recomputed = batches[0][0], [], False
        try:
            state += _held_throughout(model, args, optimizer)
            # The first batch runs again at the end, so that each is measured with gradients held.
            for shape, batch in [*batches, batches[0]] if accumulates else batches:
                if not accumulates:
                    model.zero_grad()
                inputs = {name: tensor.to(device) for name, tensor in batch.items()}
                value = loss(model, {**inputs, "use_cache": False})
                if not value.requires_grad:
                    result.problems.append(
                        "The loss has no gradient: nothing is trainable, or reentrant "
                        "checkpointing cuts the adapters off. "
                        "Call model.enable_input_require_grads()."
                    )
                    return result
                calls = 0
                value.backward()
                recomputed |= calls > 0
                result.batches += [shape] * (shape not in result.batches)
        except torch.OutOfMemoryError:
            result.problems.append(
                f"Out of memory on a batch of {shape}. Lower max_tokens or --max-len; "
                "dataprep fit ranks the other remedies."
            )
        else:
            if wants_checkpointing and not recomputed:
                result.problems.append(
                    "Gradient checkpointing is asked for, but not active: no layer ran again in "
                    "the backward pass. Call model.gradient_checkpointing_enable()."
                )
        result.peaks_by_device = peaks()
        result.peak_bytes = max(result.peaks_by_device.values())
    return result
