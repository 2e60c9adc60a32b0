"""Run the worst batches once, before training, and name what is misconfigured."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from accelerate.utils import send_to_device

from dataprep.memory.losses import Loss, TiledLoss, as_in_trainer
from dataprep.memory.optimizers import state_sizes, step_temporaries
from dataprep.memory.tracing.torch_internals import StorageWatcher, storage_key
from dataprep.planning.shapes import BatchShape
from dataprep.support.loaded_model import (
    checkpointing_switch,
    is_checkpointed,
    text_config,
    unwrapped,
)
from dataprep.training import parallelism
from dataprep.training.checks import trial
from dataprep.training.checks.live_recipe import unfrozen_base_weights
from dataprep.training.checks.preflight_result import Preflight
from dataprep.training.loader.padding import Batch
from dataprep.training.trainer import arguments

ShapedBatch = tuple[BatchShape, Batch]
_REMEDIES = "Lower max_tokens or --max-len; dataprep fit ranks the other remedies."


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


def _static_mistakes(model: Any, args: Any, wants_checkpointing: bool) -> Iterator[str]:
    """The mistakes that show without running the model."""
    inner = unwrapped(model)
    checkpoints = is_checkpointed(inner) or wants_checkpointing
    # Trainer sets both the mode and the cache for itself.
    if args is None and is_checkpointed(inner) and not inner.training:
        yield "Gradient checkpointing is not active in evaluation mode. Call model.train()."
    if checkpoints and getattr(args, "use_cache", getattr(text_config(model), "use_cache", False)):
        yield "use_cache is on, which can't work with gradient checkpointing. Set it to False."
    if unfrozen := unfrozen_base_weights(model):
        yield (
            f"{sum(p.numel() for _, p in unfrozen):,} base weights are not frozen under LoRA, "
            f"from {unfrozen[0][0]} on, and each needs a gradient and optimizer state. Call "
            "requires_grad_(False) on them."
        )
    halves = [n for n, p in model.named_parameters() if p.requires_grad and p.element_size() == 2]
    if halves and arguments.autocast_dtype(args) == torch.float16:
        yield (
            f"Mixed precision in fp16 trains only fp32 weights, and {halves[0]} has 16 bits, so "
            "the first optimizer step would fail. Load the model in float32, or call .float() on "
            "the weights that are trained."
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
    if of_torch.pop("selective", False):  # trl's key, which its trainers turn into this call
        from trl.models import enable_selective_activation_checkpointing

        enable_selective_activation_checkpointing(inner)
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
        + ([p.nbytes] if has_buckets else [])
    ]


def _hold_step_temporaries(model: Any, optimizer: str) -> None:
    """Allocate what the optimizer's step would, beside the gradients."""
    trained = [p for p in model.parameters() if p.requires_grad]
    for device in {p.device for p in trained}:
        weights = [(p.numel(), p.element_size()) for p in trained if p.device == device]
        held: list[Any] = []
        for group in step_temporaries(weights, optimizer):
            held = [torch.empty(size, dtype=torch.uint8, device=device) for size in group][1:]
        del held


def _prepare_as_trainer_will(model: Any, args: Any) -> None:
    """Move the model to its device, and apply Liger. Neither is undone."""
    is_placed = getattr(unwrapped(model), "quantization_method", None) == "bitsandbytes"
    if not is_placed and not parallelism.is_model_parallel(model, args.device):
        model.to(args.device)
    if args.use_liger_kernel and not isinstance(arguments.loss_of(model, args), TiledLoss):
        from transformers.integrations.liger import apply_liger_kernel

        apply_liger_kernel(model, args.liger_kernel_config)


def obstacle(model: Any, args: Any) -> str | None:
    """Why one process can't run the step as the trainer will."""
    stage = parallelism.zero_settings(args).get("stage")
    if stage or parallelism.fsdp_settings(args) or parallelism.is_sharded(model):
        name = f"ZeRO-{stage}" if stage else "FSDP or ZeRO-3"
        return (
            f"preflight can't run under {name}, where the ranks share a step's memory. "
            "dataprep.fit(trainer=trainer) predicts it."
        )
    if all(parameter.is_meta for parameter in model.parameters()):
        return "preflight can't run a model on the meta device. Load its weights first."
    if args is None and trial.input_device(model).type == "cpu" and torch.cuda.is_available():
        return (
            "The model is on the CPU, where a batch that is too much for the GPU would pass. "
            'Call model.to("cuda") first, or pass the trainer or its arguments.'
        )
    return None


class Trial(NamedTuple):
    """What to run. `loss` gives a batch's loss, and `evaluate` predicts a batch."""

    loss: Loss
    optimizer: str
    wants_checkpointing: bool
    batches: Sequence[ShapedBatch] = ()
    # Whether the budget cuts a step into batches, so that gradients are held during a forward pass.
    accumulates: bool = False
    evaluated: Sequence[ShapedBatch] = ()
    evaluate: Callable[[Batch], Any] | None = None
    # A second model, whose weights count too.
    reference: Any = None


def run_preflight(model: Any, args: Any, wanted: Trial) -> Preflight:
    model = getattr(model, "module", model)  # inside DDP, the ranks would wait for each other
    inner, result = unwrapped(model), Preflight()
    asked = (arguments.checkpoints(owner) for owner in (args, inner.config))
    wants_checkpointing = wanted.wants_checkpointing or is_checkpointed(inner) or any(asked)
    result.problems += _static_mistakes(model, args, wants_checkpointing)
    try:
        if args is not None:
            _prepare_as_trainer_will(model, args)
    except torch.OutOfMemoryError:
        result.problems.append(f"The weights alone don't fit {args.device}. {_REMEDIES}")
        return result
    if args is None or arguments.asked_accumulation(args) > 1:
        wanted = wanted._replace(accumulates=True)
    device, dtype = trial.input_device(model), arguments.autocast_dtype(args)
    with ExitStack() as stack:
        stack.enter_context(_restoring_state(model))
        stack.enter_context(_checkpointing_from_args(model, args))
        stack.enter_context(as_in_trainer(model, wanted.loss, device.type, dtype))
        peaks = stack.enter_context(measuring(torch.nn.ModuleList([model, wanted.reference])))
        runner = _Runner(model, wanted, result)
        try:
            state = _held_throughout(model, args, wanted.optimizer)
            if not runner.train():
                return result
            runner.evaluate()
            del state
        except torch.OutOfMemoryError:
            result.problems.append(f"Out of memory {runner.place}. {_REMEDIES}")
        else:
            if wants_checkpointing and not runner.has_recomputed:
                result.problems.append(
                    "Gradient checkpointing is asked for, but not active: no layer ran again in "
                    "the backward pass. Set gradient_checkpointing=True in the training arguments."
                )
        result.peaks_by_device = peaks()
        result.peak_bytes = max(result.peaks_by_device.values())
    return result


class _Runner:
    """Runs the batches, and adds to the result what it sees."""

    def __init__(self, model: Any, wanted: Trial, result: Preflight) -> None:
        self._model, self._wanted, self._result = model, wanted, result
        self.place = "for the optimizer's state"
        self.has_recomputed = False
        # A trainer's own loss sees to the cache itself.
        self._settings = {"use_cache": False} if wanted.evaluate is None else {}

    def _on_device(self, batch: Batch) -> Batch:
        return dict(send_to_device({**batch, **self._settings}, trial.input_device(self._model)))

    def train(self) -> bool:
        """False if there is nothing to train."""
        wanted, batches = self._wanted, self._wanted.batches
        # The first batch runs again at the end, so that each is measured with gradients held.
        for shape, batch in [*batches, batches[0]] if wanted.accumulates else batches:
            self.place = f"on a batch of {shape}"
            if not wanted.accumulates:
                self._model.zero_grad()
            loss = wanted.loss(self._model, self._on_device(batch))
            if not loss.requires_grad:
                self._result.problems.append(
                    "The loss has no gradient: nothing is trainable, or reentrant checkpointing "
                    "cuts the adapters off. Call model.enable_input_require_grads()."
                )
                return False
            self._backward(loss)
            if shape not in self._result.batches:
                self._result.batches.append(shape)
        self.place = "in the optimizer's step"
        _hold_step_temporaries(self._model, wanted.optimizer)
        return True

    def _backward(self, loss: Any) -> None:
        """A layer that is called during the backward pass shows that checkpointing is active."""

        def see_call(*_: Any) -> None:
            self.has_recomputed = True

        with ExitStack() as hooks:
            for layer in self._model.modules():
                if isinstance(layer, torch.nn.Linear | torch.nn.LayerNorm):
                    hooks.enter_context(layer.register_forward_pre_hook(see_call))
            loss.backward()

    def evaluate(self) -> None:
        self._model.zero_grad()
        self._model.eval()
        for shape, batch in self._wanted.evaluated:
            self.place = f"on an evaluation batch of {shape}"
            assert self._wanted.evaluate is not None
            self._wanted.evaluate(self._on_device(batch))
            if shape not in self._result.batches:
                self._result.batches.append(shape)
