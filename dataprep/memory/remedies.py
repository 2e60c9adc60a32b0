"""What would save memory here, how much, and which remedies are enough."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from itertools import starmap
from typing import NamedTuple

import numpy as np

from dataprep.errors import DataprepError
from dataprep.memory.cards import AMPERE
from dataprep.memory.optimizers import state_sizes
from dataprep.memory.recipe import ITEMSIZES, Recipe
from dataprep.memory.verdict import Assessment, FitChecker, Workload, greatest_cost
from dataprep.options.option import flag
from dataprep.support.aliases import Json
from dataprep.support.hub import is_seq2seq

TOGETHER = "Several together"


class Remedy(NamedTuple):
    """`change` sets fields of the recipe, or `max_tokens`."""

    name: str
    change: Json
    # Whether the weights come out as they would without the remedy, to float error.
    keeps_training: bool = False


# No flag stands for this remedy, so it is never part of a command.
_OUR_BATCHES = Remedy("dataprep's batches", {"has_stock_attention": False}, keeps_training=True)


def as_flags(change: Json) -> str:
    def spelled(name: str, value: object) -> str:
        if isinstance(value, bool):
            return flag(name if value else f"no_{name}")
        return f"{flag(name)} {value}"

    return " ".join(starmap(spelled, change.items()))


def joined(remedies: Sequence[Remedy]) -> Json:
    """Where two remedies set one option, the later one wins."""
    return {name: value for remedy in remedies for name, value in remedy.change.items()}


def _keeping_the_training(recipe: Recipe, config: Json) -> list[Remedy]:
    """From the least trouble to the most."""
    found = []
    if recipe.attention == "eager":
        found.append(Remedy("sdpa attention", {"attention": "sdpa"}, True))
    if not recipe.gradient_checkpointing:
        found.append(Remedy("Checkpointing", {"gradient_checkpointing": True}, True))
    has_logits = recipe.trace_spec(config).loss == "full"
    if has_logits and not (is_seq2seq(config) or recipe.label_smoothing or recipe.has_own_loss):
        found.append(Remedy("A fused loss", {"loss": "fused"}, True))
    if recipe.sharding == "ddp":
        found.append(Remedy("FSDP", {"sharding": "fsdp"}, True))
    return found


def _changing_the_training(recipe: Recipe, config: Json) -> list[Remedy]:
    """From the smallest change to the greatest."""
    found = []
    has_bf16 = recipe.card.capability >= AMPERE
    # The activations of T5 and of Gemma 3 overflow fp16, and the loss becomes NaN.
    takes_fp16 = "d_kv" not in config and not config["model_type"].startswith("gemma3")
    in_fp16 = {"precision": "fp16", "autocast": "fp16"}
    if not has_bf16 and recipe.compute_precision == "bf16":
        if takes_fp16:
            change = in_fp16 | {"precision": "fp32"} if recipe.method == "full" else in_fp16
            found.append(Remedy("fp16 for bf16", change))
        else:
            found.append(Remedy("fp32 for bf16", {"precision": "fp32", "autocast": "none"}))
    if recipe.method == "qlora" and recipe.kbit_preparation:
        found.append(Remedy("No k-bit upcast", {"kbit_preparation": False}))
    if recipe.optimizer in ("adamw", "adamw-foreach"):
        found.append(Remedy("An 8-bit optimizer", {"optimizer": "adamw-8bit"}))
        if recipe.method == "full":
            found.append(Remedy("Adafactor", {"optimizer": "adafactor"}))
    if recipe.optimizer.startswith("adamw"):
        found.append(Remedy("A paged optimizer", {"optimizer": "paged-adamw-8bit"}))
    if has_bf16 and recipe.precision == "fp32":
        mixed = {"autocast": "bf16"} if recipe.autocast == "fp16" else {}
        found.append(Remedy("Weights in bf16", {"precision": "bf16", **mixed}))
    if recipe.method == "full":
        found.append(Remedy("LoRA", {"method": "lora"}))
    # Only frozen weights can be in fp16, so this comes after LoRA.
    if not has_bf16 and takes_fp16 and (recipe.precision == "fp32" or recipe.method == "full"):
        found.append(Remedy("Weights in fp16", in_fp16))
    if recipe.method != "qlora":
        found.append(Remedy("QLoRA", {"method": "qlora", "kbit_preparation": False}))
    return found


class Remedies:
    """Tries remedies on one workload. Most of them cost a trace, so few are tried unless asked."""

    def __init__(
        self,
        checker: FitChecker,
        workload: Workload,
        current: Assessment,
        limited: FitChecker | None = None,
    ) -> None:
        self._checker, self._workload, self._current = checker, workload, current
        self._limited = limited
        recipe, config = checker.recipe, checker.predictor.config
        longest_row = int(workload.row_costs.max())
        self._smaller = Remedy("Less, accumulated", {"max_tokens": longest_row}, True)
        self._can_shrink = greatest_cost(workload.shapes) > longest_row or limited is not None
        self._keeping = _keeping_the_training(recipe, config)
        if self._can_shrink:
            self._keeping.insert(0, self._smaller)
        self._changing = _changing_the_training(recipe, config)
        self._worst = np.array([astuple(current.shape)])
        if current.timeline.spec.evaluating_ranks:
            self._worst = workload.shapes

    def applied(self, change: Json, shapes: np.ndarray) -> tuple[FitChecker, np.ndarray]:
        """The checker and the batches under a change."""
        recipe = {name: value for name, value in change.items() if name != "max_tokens"}
        if "max_tokens" in change and self._can_shrink:
            checker = (self._limited or self._checker).changed(recipe).accumulating()
            return checker, self._workload.shapes_at(change["max_tokens"])
        return self._checker.changed(recipe), shapes

    def entry(self, remedy: Remedy) -> Json:
        """What a remedy saves on the current worst batch, and the verdict on all batches."""
        checker, shapes = self.applied(remedy.change, self._worst)
        after = checker.assess(shapes)
        verdict = after.verdict
        if verdict != "does not fit" and len(self._workload.shapes) > 1:
            verdict = checker.assess(self.applied(remedy.change, self._workload.shapes)[1]).verdict
        how = as_flags(remedy.change)
        if remedy is _OUR_BATCHES:
            how = "dataprep.limit(trainer)"
        elif remedy is self._smaller and self._limited is not None:
            how = f"dataprep.limit(trainer, max_tokens={remedy.change['max_tokens']})"
        return {
            "name": remedy.name,
            "how": how,
            "saved_bytes": self._current.peaks.allocated - after.peaks.allocated,
            "verdict": verdict,
            "keeps_training": remedy.keeps_training,
        }

    def each_alone(self, everything: bool) -> list[Json]:
        """Without `everything`, only those that keep the training, and that could be enough."""
        chosen = list(self._keeping)
        if self._current.timeline.trace.masking == "none":
            chosen.insert(0, _OUR_BATCHES)
        if everything:
            chosen += self._changing
            if not self._can_shrink:
                chosen.append(self._smaller)
        else:
            chosen = [remedy for remedy in chosen if self._has_room_for_state(remedy.change)]
        for remedy in chosen:  # so that the traces share the cores
            checker, shapes = self.applied(remedy.change, self._worst)
            checker.predictor.start_traces([checker.recipe], shapes[0, 0] == 1)
        entries = []
        for remedy in chosen:
            with suppress(DataprepError):  # a model may have no checkpointing, or no LoRA layers
                entries.append(self.entry(remedy))
        return entries

    def enough(self, may_shard: bool = True) -> list[Remedy] | None:
        """Remedies that fit together, none of which can be left out. The training changes as little
        as it can: remedies are added from the mildest on, and then left out from the harshest."""
        keeping = [r for r in self._keeping if may_shard or "sharding" not in r.change]
        chosen: list[Remedy] = []
        for remedy in keeping:
            if self._fits([remedy]):
                return [remedy]
            if self._is_possible([remedy]):
                chosen.append(remedy)
        changing = iter(self._changing)
        while not self._fits(chosen):
            if (harsher := next(changing, None)) is None:
                return None
            if self._is_possible([*chosen, harsher]):
                chosen.append(harsher)
        for remedy in reversed(chosen[:-1]):
            if self._fits(_without(chosen, remedy)):
                chosen.remove(remedy)
        return chosen

    def _is_possible(self, remedies: list[Remedy]) -> bool:
        """False where the model lacks what a remedy needs, as far as the traces so far show."""
        checker, shapes = self.applied(joined(remedies), self._workload.shapes)
        try:
            checker.recipe.check()
            if self._has_room_for_state(joined(remedies)):
                checker.surely_overflows(shapes)
        except DataprepError:
            return False
        return True

    def _fits(self, remedies: list[Remedy]) -> bool:
        change = joined(remedies)
        if not self._has_room_for_state(change):
            return False
        checker, shapes = self.applied(change, self._workload.shapes)
        with suppress(DataprepError):
            return not checker.surely_overflows(shapes) and checker.assess(shapes).verdict == "fits"
        return False

    def _has_room_for_state(self, change: Json) -> bool:
        """A test that needs no trace: whether the weights fit, with the gradients and the optimizer
        of a full fine-tune."""
        recipe = self.applied(change, self._workload.shapes)[0].recipe
        if recipe.method == "qlora":
            return True
        itemsize, total = ITEMSIZES[recipe.precision], 0
        for weight in self._current.timeline.trace.weights:
            if weight.is_adapter or weight.is_buffer:
                continue
            total += weight.elements * itemsize
            if recipe.method == "full" and weight.is_trained and weight.stage is not None:
                total += weight.elements * itemsize
                total += sum(state_sizes(weight.shape, itemsize, recipe.optimizer))
        # A way of sharing may also keep the state in half as many bits.
        sharers = 1 if recipe.sharding in ("none", "ddp") else 2 * recipe.world_size
        return total / sharers <= self._checker.usable


def _without(remedies: list[Remedy], left_out: Remedy) -> list[Remedy]:
    return [remedy for remedy in remedies if remedy is not left_out]


def pitfalls(checker: FitChecker, current: Assessment) -> list[Json]:
    """The memory that two common mistakes hold in a hand-written loop. Trainer makes neither."""
    # Checkpointing is off in evaluation mode.
    recipe = checker.changed({"gradient_checkpointing": False}).recipe
    timeline = checker.predictor.timelines(recipe, current.shape.rows == 1)[0]
    graph = timeline.kept_by_forward(current.shape)
    return [
        {"name": "Validation without torch.no_grad()", "bytes": graph},
        {"name": "Each such loss kept without .item()", "bytes": graph},
    ]
