"""A recipe for training, and what of it concerns the traced pass and the loop around that."""

from dataclasses import dataclass, fields
from typing import Any

from dataprep.core.aliases import Json
from dataprep.memory.trace import TraceSpec
from dataprep.options import FitOptions

_ITEMSIZES = {"fp32": 4, "bf16": 2, "fp16": 2}
# DeepSpeed's default `reduce_bucket_size`.
_BUCKET_ELEMENTS = 500_000_000


@dataclass(frozen=True, kw_only=True)
class TrainingLoop:
    """What the loop around the model does. Changing it needs no new trace."""

    optimizer: str = "adamw"
    accumulation: int = 1
    sharding: str = "none"
    world_size: int = 1
    # Under FSDP's mixed precision, the bytes of a frozen weight's element in its shard.
    frozen_itemsize: int | None = None
    bucket_elements: int = _BUCKET_ELEMENTS
    # Of a split model, the layers on each GPU. Empty for the split that `device_map="auto"` makes.
    layers_on_gpus: tuple[int, ...] = ()
    # Checkpointing with `use_reentrant=True`, which was the default before transformers 5.
    is_reentrant: bool = False
    # Trainer keeps the embeddings' state in 32 bits under an 8-bit optimizer.
    widens_embedding_state: bool = True
    # `outputs = model(...)` frees the last step's logits only once the next ones exist.
    keeps_outputs_across_steps: bool = False


@dataclass(frozen=True, kw_only=True)
class Recipe(FitOptions):
    """The flags, and what only a loaded model and its arguments can say. `TraceSpec` and
    `TrainingLoop` explain those fields."""

    world_size: int = 1
    label_smoothing: float = 0.0
    adapter_precision: str = "fp32"
    architecture: str | None = None
    adapter_config: str | None = None
    frozen: tuple[str, ...] = ()
    bucket_elements: int = _BUCKET_ELEMENTS
    layers_on_gpus: tuple[int, ...] = ()
    is_reentrant: bool = False

    @property
    def flags(self) -> Json:
        return {spec.name: getattr(self, spec.name) for spec in fields(FitOptions)}

    def trace_spec(self, config: Json, **others: Any) -> TraceSpec:
        chosen = {k: v for k, v in vars(self).items() if k in TraceSpec.__annotations__}
        if self._casts_weights:
            chosen |= {"precision": self.autocast, "adapter_precision": self.autocast}
            chosen |= {"kbit_preparation": False}
        if self.sharding.startswith("zero"):  # DeepSpeed casts the model, and uses no autocast
            chosen |= {"autocast": "none", "adapter_precision": chosen["precision"]}
        return TraceSpec(config=config, **chosen | others)

    def loop(self, **others: Any) -> TrainingLoop:
        chosen = {k: v for k, v in vars(self).items() if k in TrainingLoop.__annotations__}
        if self._casts_weights and self.sharding.startswith("fsdp"):
            chosen["frozen_itemsize"] = _ITEMSIZES[self.precision]
        return TrainingLoop(**chosen | others)

    @property
    def _casts_weights(self) -> bool:
        """FSDP and DeepSpeed compute on weights that they have cast to the mixed precision."""
        return self.autocast != "none" and self.sharding.startswith(("fsdp", "zero"))
