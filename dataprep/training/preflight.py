"""Run the worst batches once, before training, and name what is misconfigured."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from dataprep.memory.optimizers import state_sizes
from dataprep.memory.tracing.torch_internals import StorageWatcher, storage_key
from dataprep.planning.shapes import BatchShape
from dataprep.training.compatibility import text_config, unwrapped
from dataprep.training.padding import Batch
from dataprep.training.preflight_result import Preflight


def optimizer_of(args: Any) -> str:
    """The nearest of the optimizers that `fit` knows to the one in TrainingArguments."""
    name = str(getattr(args, "optim", "")).lower()
    if "adafactor" in name:
        return "adafactor"
    return "paged-" * ("paged" in name) + "adamw" + "-8bit" * ("8bit" in name or "bnb" in name)


def _static_mistakes(model: Any, args: Any, wants_checkpointing: bool) -> Iterator[str]:
    """The mistakes that show without running the model."""
    inner = unwrapped(model)
    checkpoints = inner.is_gradient_checkpointing or wants_checkpointing
    # Trainer sets both the mode and the cache for itself.
    if args is None and inner.is_gradient_checkpointing and not inner.training:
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
    if not getattr(args, "gradient_checkpointing", False) or inner.is_gradient_checkpointing:
        yield
        return
    had_hooks = bool(getattr(inner, "_require_grads_hooks", None))
    inner.gradient_checkpointing_enable(args.gradient_checkpointing_kwargs)
    try:
        yield
    finally:
        inner.gradient_checkpointing_disable()
        if not had_hooks and getattr(inner, "_require_grads_hooks", None):
            inner.disable_input_require_grads()


@contextmanager
def _measuring(model: Any, device: Any) -> Iterator[Callable[[], int]]:
    """Yields a function that gives the peak of bytes in use so far."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: int(torch.cuda.max_memory_allocated(device))
        return
    tensors = [*model.parameters(), *model.buffers()]
    live = peak = sum({storage_key(t): t.untyped_storage().nbytes() for t in tensors}.values())

    def change(size: int) -> None:
        nonlocal live, peak
        live += size
        peak = max(peak, live)

    def on_new(tensor: Any, *_: Any) -> Callable[[], None]:
        size = tensor.untyped_storage().nbytes()
        change(size)
        return lambda: change(-size)

    with StorageWatcher(tensors, on_new):
        yield lambda: peak


def _optimizer_state(model: Any, optimizer: str) -> list[Any]:
    return [
        torch.empty(size, dtype=torch.uint8, device=p.device)
        for p in model.parameters()
        if p.requires_grad
        for size in state_sizes(p.shape, p.element_size(), optimizer)
    ]


def run_preflight(
    model: Any,
    batches: list[tuple[BatchShape, Batch]],
    args: Any,
    optimizer: str,
    wants_checkpointing: bool,
) -> Preflight:
    model = getattr(model, "module", model)  # inside DDP, the ranks would wait for each other
    inner, result = unwrapped(model), Preflight()
    asked = (getattr(owner, "gradient_checkpointing", False) for owner in (args, inner.config))
    wants_checkpointing = wants_checkpointing or inner.is_gradient_checkpointing or any(asked)
    result.problems += _static_mistakes(model, args, wants_checkpointing)
    device = inner.get_input_embeddings().weight.device
    dtype = torch.float16 if getattr(args, "fp16", False) else None
    dtype = torch.bfloat16 if getattr(args, "bf16", False) else dtype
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
        peak = stack.enter_context(_measuring(model, device))
        shape, state, recomputed = batches[0][0], [], False
        try:
            state += _optimizer_state(model, optimizer)
            # The first batch runs again at the end, so that each is measured with gradients held.
            for shape, batch in [*batches, batches[0]]:
                inputs = {name: tensor.to(device) for name, tensor in batch.items()}
                with torch.autocast(device.type, dtype=dtype, enabled=dtype is not None):
                    loss = model(**{**inputs, "use_cache": False}).loss
                if not loss.requires_grad:
                    result.problems.append(
                        "The loss has no gradient: nothing is trainable, or reentrant "
                        "checkpointing cuts the adapters off. "
                        "Call model.enable_input_require_grads()."
                    )
                    return result
                calls = 0
                loss.backward()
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
        result.peak_bytes = peak()
    return result
