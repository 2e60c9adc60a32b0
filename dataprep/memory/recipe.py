"""A recipe for training, and what of it concerns the traced pass and the loop around that."""

from dataclasses import dataclass, fields, replace
from typing import Any

from dataprep.errors import UsageError
from dataprep.memory import cards, liger
from dataprep.memory.trace import TraceSpec
from dataprep.options.declarations import FitOptions
from dataprep.support.aliases import Json

ITEMSIZES = {"fp32": 4, "bf16": 2, "fp16": 2}
# DeepSpeed's default `reduce_bucket_size`.
BUCKET_ELEMENTS = 500_000_000


@dataclass(frozen=True, kw_only=True)
class TrainingLoop:
    """The settings of the loop around the model. A change here needs no new trace."""

    optimizer: str = "adamw"
    accumulation: int = 1
    sharding: str = "none"
    world_size: int = 1
    # Under FSDP's mixed precision, the bytes of a frozen weight's element in its shard.
    frozen_itemsize: int | None = None
    # If False, FSDP 2 keeps each layer gathered from its forward pass to its backward pass.
    reshards_after_forward: bool = True
    bucket_elements: int = BUCKET_ELEMENTS
    # Of a split model, the layers on each GPU. Empty for the split that `device_map="auto"` makes.
    layers_on_gpus: tuple[int, ...] = ()
    # Checkpointing with `use_reentrant=True`, which was the default before transformers 5.
    is_reentrant: bool = False
    # The weights of a separate reference model, and of adapters that aren't trained.
    reference_bytes: int = 0
    # With `model_init`, Trainer puts a second model on the GPU before it lets go of the first.
    loads_twice: bool = False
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
    head_precision: str | None = None
    architecture: str | None = None
    adapter_config: str | None = None
    frozen: tuple[str, ...] = ()
    # The kernels of Liger's that are turned off.
    without_liger: tuple[str, ...] = ()
    reshards_after_forward: bool = True
    bucket_elements: int = BUCKET_ELEMENTS
    layers_on_gpus: tuple[int, ...] = ()
    is_reentrant: bool = False
    # Whether a batch with no padding may get the math attention kernel. dataprep's batches don't.
    has_stock_attention: bool = False
    has_own_loss: bool = False
    has_triton: bool = True
    evaluating_ranks: int = 0
    evaluates_with_cache: bool = False
    # As in DPO: after each forward pass, a second one without gradients gives the reference.
    has_reference_pass: bool = False
    reference_bytes: int = 0
    loads_twice: bool = False

    @property
    def card(self) -> cards.Card:
        return cards.card(self.gpu or "")

    @property
    def flags(self) -> Json:
        return {spec.name: getattr(self, spec.name) for spec in fields(FitOptions)}

    def check(self) -> None:
        """Refuse a recipe under which the run would die whatever the memory."""
        is_scaled = self.autocast == "fp16" and not self._casts_weights
        if is_scaled and self.method == "full" and self.precision != "fp32":
            raise UsageError(
                f"Mixed precision in fp16 can't train weights that are loaded in {self.precision}: "
                "its gradient scaler takes only fp32. Load them in fp32, or train adapters.",
                ways_out=[["--precision", "fp32"], ["--method", "lora"]],
            )
        beside_the_base = {self.adapter_precision, self.head_precision or "fp32"}
        if is_scaled and self.method != "full" and beside_the_base != {"fp32"}:
            raise UsageError(
                "Mixed precision in fp16 can't train adapters or modules_to_save in 16 bits: its "
                "gradient scaler takes only fp32. Call .float() on the weights that are trained."
            )
        if self.attention == "flash_attention_2" and self.card.capability < cards.AMPERE:
            raise UsageError(
                "flash_attention_2 needs a card from the RTX 30 series or the A100 on. Name such a "
                "card with --gpu, or use sdpa.",
                ways_out=[["--attention", "sdpa"]],
            )
        if self.attention == "flash_attention_2" and self.compute_precision == "fp32":
            raise UsageError(
                "flash_attention_2 takes only 16 bits. Add mixed precision.",
                ways_out=[["--autocast", "bf16"]],
            )
        if self.loss != "full" and self.card.capability < cards.VOLTA:
            raise UsageError(
                "The fused losses of trl and Liger are Triton kernels, which need a card from the "
                "GTX 16 series or the V100 on. Name such a card with --gpu, or use Trainer's own "
                "loss, which is --loss full.",
                ways_out=[["--loss", "full"]],
            )

    @property
    def compute_precision(self) -> str:
        return self.precision if self.autocast == "none" else self.autocast

    def evaluating(self, keeps_logits: bool = False) -> "Recipe":
        """The recipe of a pass without gradients. Logits that are kept are gathered too."""
        if not keeps_logits:
            return replace(self, evaluating_ranks=1, accumulation=1)
        ranks = 1 if self.sharding == "split" else self.world_size
        return replace(self, evaluating_ranks=ranks, loss="full", accumulation=1)

    def trace_spec(self, config: Json, **others: Any) -> TraceSpec:
        chosen = {k: v for k, v in vars(self).items() if k in TraceSpec.__annotations__}
        # Only the step from older cards to Ampere changes a kernel, so like cards share a trace.
        chosen["capability"] = cards.AMPERE if self.card.capability >= cards.AMPERE else 0
        chosen["train_head"] = bool(self.train_head) and self.method != "full"
        if self.loss == "liger":
            kernels = self.liger_kernels(config)
            chosen["loss"] = "liger" if liger.FUSED_LOSS in kernels else "full"
            chosen["liger_layers"] = kernels
        if self.train_head and self.autocast == "fp16":  # the gradient scaler takes only fp32
            chosen["head_precision"] = self.head_precision or "fp32"
        if self._casts_weights:
            chosen |= {"precision": self.autocast, "adapter_precision": self.autocast}
            chosen |= {"kbit_preparation": False, "head_precision": None}
        if self.sharding.startswith("zero"):  # DeepSpeed casts the model, and uses no autocast
            chosen |= {"autocast": "none", "adapter_precision": chosen["precision"]}
        return TraceSpec(config=config, **chosen | others)

    def liger_kernels(self, config: Json) -> tuple[str, ...]:
        kernels = liger.kernels_for(config.get("model_type"))
        return tuple(kernel for kernel in kernels if kernel not in self.without_liger)

    def loop(self, **others: Any) -> TrainingLoop:
        chosen = {k: v for k, v in vars(self).items() if k in TrainingLoop.__annotations__}
        if self._casts_weights and self.sharding.startswith("fsdp"):
            chosen["frozen_itemsize"] = ITEMSIZES[self.precision]
        return TrainingLoop(**chosen | others)

    @property
    def _casts_weights(self) -> bool:
        """FSDP and DeepSpeed compute on weights that they have cast to the mixed precision."""
        return self.autocast != "none" and self.sharding.startswith(("fsdp", "zero"))
