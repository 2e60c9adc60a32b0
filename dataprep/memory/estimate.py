"""The answer of `dataprep fit`. docs/fit.md lists its keys."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dataprep.errors import UsageError
from dataprep.memory import remedies
from dataprep.memory.cards import AMPERE, GIB
from dataprep.memory.liger import FUSED_LOSS
from dataprep.memory.recipe import Recipe
from dataprep.memory.remedies import TOGETHER, Remedies, Remedy
from dataprep.memory.verdict import (
    CUDA_CONTEXT,
    HEADROOM,
    Assessment,
    FitChecker,
    Workload,
    greatest_cost,
)
from dataprep.options.declarations import FitOptions
from dataprep.planning.shapes import BatchShape, batch_cost, ceil_div
from dataprep.support.aliases import Json
from dataprep.support.hub import position_limit
from dataprep.support.wording import shell_word

NOT_MODELLED = (
    "Offloading",
    "checkpointing only some layers or operations",
    "tensor, context and sequence parallelism",
    "Unsloth",
    "torch.compile",
    "generation",
    "other optimizers",
    "other sharding",
)
_BATCHES = {"padded": "padded", "packed": "packed", "none": "unpadded"}
_LOOPS = {
    "ddp": "DDP",
    "fsdp": "FSDP 2, by layer",
    "fsdp1": "FSDP 1, by layer",
    "zero2": "DeepSpeed ZeRO-2",
    "zero3": "DeepSpeed ZeRO-3",
    "split": "a device map",
}


def parse_shape(text: str) -> BatchShape:
    found = re.fullmatch(r"\s*([1-9]\d*)\s*[x×]\s*\(?([1-9]\d*)(?:\s*\+\s*([1-9]\d*))?\)?\s*", text)
    if not found:
        raise UsageError(
            f"--shape is {text!r}. Write ROWSxLENGTH like 1x2048, or 2x512+128 for seq2seq."
        )
    return BatchShape(*(int(number or 0) for number in found.groups()))


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


class Subject(NamedTuple):
    """The model and the data of a prediction, from which the advised commands are written."""

    model: str
    # The folder as "path", or the "shape", and any batching flags. None for a trainer's own rows.
    flags: Json | None
    # Gives the command that builds the folder again with a lower --max-len.
    rebuild: Callable[[int], str] | None = None
    # Sentences on what was read from a live model, and may not be what the user means.
    notes: tuple[str, ...] = ()


class Solution(NamedTuple):
    """A recipe that fits, with the largest budget for it."""

    remedies: list[Remedy]
    recipe: Recipe
    max_tokens: int
    assessment: Assessment


class Estimate:
    """The verdict is found at once. Remedies cost traces, so they are tried when asked for."""

    def __init__(
        self,
        checker: FitChecker,
        workload: Workload,
        subject: Subject,
        limited: FitChecker | None = None,
    ) -> None:
        """For a trainer that has no budget, `limited` checks the batches of `limit`."""
        self._checker, self._workload, self.subject = checker, workload, subject
        self._limited = limited or checker
        self.config = checker.predictor.config
        for one_row in (False, True):
            checker.predictor.start_traces([checker.recipe], one_row)
        self._current = checker.assess(workload.shapes)
        self._remedies = Remedies(checker, workload, self._current, limited)
        self._cap = greatest_cost(workload.shapes)
        # Fragmentation may let a larger budget fit where the current one fails. Never advise it.
        below = np.inf if self._fits or limited else self._cap
        self._budget = self._limited.largest_budget(workload, below)
        self._max_len = None if self._budget else self._limited.largest_max_len(workload)

    @property
    def _fits(self) -> bool:
        return self._current.verdict == "fits"

    @cached_property
    def summary(self) -> str:
        current, recipe = self._current, self._checker.recipe
        which = "the fullest" if recipe.sharding == "split" else "each"
        where = f" on {which} of {recipe.world_size} GPUs" if recipe.world_size > 1 else ""
        batch = "an evaluation batch" if current.timeline.spec.evaluating_ranks else "a batch"
        opening = (
            f"{current.verdict.capitalize()}: {batch} of {current.shape} needs "
            f"{gib(current.peaks.allocated)} ({gib(current.peaks.reserved)} reserved){where}, "
            f"and {gib(self._checker.usable)} is usable. "
        )
        budget, length = f"--max-tokens {self._budget}", f"--max-len {self._max_len}"
        if self.subject.flags is None:
            budget = f"dataprep.limit(trainer, max_tokens={self._budget})"
            length = f"max_length={self._max_len}"
        if self._max_len is None:
            return opening + f"The largest budget that fits is {budget}."
        single_rows = np.insert(self._workload.row_shapes, 0, self._workload.sequences, axis=1)
        if self._limited.assess(single_rows).verdict == "tight":
            return opening + "Even one row is tight: shorten the rows, or change the recipe."
        if self._max_len:
            return (
                opening + f"No batch size can help, since one row is too much; {length} would fit."
            )
        return (
            opening + "No batch size or length can help: the recipe itself is too much. Change it."
        )

    @property
    def verdict(self) -> str:
        return self._current.verdict

    def solution(self, most_tokens: float, accumulation: int) -> Solution | None:
        """For a training script, which can't shard a model. None if no remedies are enough.
        `accumulation` is the user's own, which a budget that cuts no step leaves as it is."""
        chosen = [] if self._fits else self._remedies.enough(may_shard=False)
        if chosen is None:
            return None
        change = remedies.joined(chosen)
        checker, shapes = self._remedies.applied(change, self._workload.shapes)
        checker = checker.changed({"accumulation": accumulation})
        if "max_tokens" in change:
            most_tokens = min(most_tokens, self._cap - 1)
        budget = checker.largest_budget(self._workload, most_tokens + 1) or greatest_cost(shapes)
        if self._workload.cuts_steps_at(budget):
            checker = checker.accumulating()
        assessment = checker.assess(self._workload.shapes_at(budget))
        return Solution(chosen, checker.recipe, budget, assessment)

    def figures(self, everything: bool = True) -> Json:
        """Without `everything`, there are no pitfalls, and only the remedies that the verdict
        calls for."""
        checker, workload, current = self._checker, self._workload, self._current
        recipe, trace = checker.recipe, current.timeline.trace
        longest_that_fits = workload.row_shapes.max(axis=0).clip(0, self._max_len)
        entries, together = self._ways_out(everything)
        rebuild = self.subject.rebuild
        return {
            "verdict": current.verdict,
            "model": self.subject.model,
            "batch": current.shape.to_dict(),
            "allocated_bytes": current.peaks.allocated,
            "reserved_bytes": current.peaks.reserved,
            "gpu_bytes": recipe.card.capacity,
            "usable_bytes": checker.usable,
            "parts": current.timeline.parts(current.shape),
            "max_tokens": self._budget or int(batch_cost(workload.sequences, *longest_that_fits)),
            "max_len": self._max_len,
            "parameters": trace.count(),
            "unpacked_parameters": trace.count(as_stored=False),
            "trainable_parameters": trace.count(trained=True),
            "world_size": recipe.world_size,
            "split": _split(checker, workload),
            "remedies": entries,
            "command": together and _command(self.subject, recipe.flags, together, self._cap),
            "build_command": rebuild(self._max_len) if rebuild and self._max_len else None,
            "pitfalls": remedies.pitfalls(checker, current) if everything else [],
            "recipe": {
                **recipe.flags,
                "attention": "eager" if trace.attention == "eager" else recipe.attention,
                "train_head": bool(recipe.train_head) and recipe.method != "full",
            },
            "assumptions": self._assumptions(),
            "not_modelled": list(NOT_MODELLED),
            "warnings": self._warnings(),
            "summary": self.summary,
        }

    def _ways_out(self, everything: bool) -> tuple[list[Json], Json | None]:
        """The remedies, and the change that fits if none that keeps the training fits alone. Those
        that keep the training come first, from the greatest saving down."""
        if self._fits and not everything:
            return [], None
        entries, together = self._remedies.each_alone(everything), None
        is_solved = any(e["verdict"] == "fits" and e["keeps_training"] for e in entries)
        if not (self._fits or is_solved) and (chosen := self._remedies.enough()):
            together = remedies.joined(chosen)
            keeps_training = all(remedy.keeps_training for remedy in chosen)
            entries.append(self._remedies.entry(Remedy(TOGETHER, together, keeps_training)))
        if everything:
            peaks = self._current.peaks
            allocator = {
                "name": "Allocator, at most",
                "how": "PYTORCH_ALLOC_CONF=expandable_segments:True",
                "saved_bytes": peaks.reserved - peaks.allocated,
                "verdict": None,
                "keeps_training": True,
            }
            entries.append(allocator)
        entries.sort(key=lambda entry: (not entry["keeps_training"], -entry["saved_bytes"]))
        return entries, together

    def _assumptions(self) -> list[str]:
        recipe = self._checker.recipe
        under = f" under {_LOOPS[recipe.sharding]}" if recipe.sharding in _LOOPS else ""
        batches = _BATCHES[self._current.timeline.trace.masking]
        cache = "a cache only in evaluation" if recipe.evaluates_with_cache else "no cache"
        found = [
            f"Trainer's loop{under}, on {batches} batches, with {cache}",
            f"a card of compute capability {recipe.card.capability / 10}",
            f"{CUDA_CONTEXT / GIB} GiB for the CUDA context, and nothing else on the GPU",
            f"{HEADROOM:.0%} to spare for fragments",
        ]
        if self._checker.evaluation is None:
            found.append("evaluation that keeps no logits")
        return found

    def _warnings(self) -> list[str]:
        predictor, recipe = self._checker.predictor, self._checker.recipe
        trace, card = self._current.timeline.trace, recipe.card
        found = [predictor.version_warning] if predictor.version_warning else []
        found += [*self.subject.notes, *trace.warnings]
        is_old = card.capability < AMPERE
        if card.size_note:
            found.append(card.size_note)
        if card.age_note and (trace.has_math_attention or recipe.compute_precision == "bf16"):
            found.append(card.age_note)
        if is_old and recipe.compute_precision == "bf16":
            found.append(
                "This card only emulates bf16, slowly, and its attention then takes memory by the "
                "square of the length. The figures allow for that. Use fp16 or fp32 on it."
            )
        elif trace.has_math_attention and trace.masking == "none":
            found.append(
                "The figures are for a batch with no padding, whose attention here takes memory by "
                "the square of the length. dataprep's own batches, and limit, avoid that."
            )
        if recipe.loss == "liger" and FUSED_LOSS not in recipe.liger_kernels(self.config):
            found.append(
                f"Liger doesn't fuse the loss of this {self.config['model_type']} model, so the "
                "figures hold the full logits."
            )
        if trace.trained_head:
            found.append(
                f"The figures are for training {trace.trained_head} beside the adapters, as a "
                "model needs in order to learn a token that it doesn't yet stop at."
            )
        if (limit := position_limit(self.config)) and self._workload.row_shapes.max() > limit:
            found.append(
                f"The longest row is beyond the model's {limit:,} positions. Use --max-len {limit}."
            )
        return found


def _command(subject: Subject, flags: Json, change: Json, cap: int) -> str | None:
    """The command with `change` applied. `cap` is the cost of the worst batch before it."""
    if subject.flags is None:
        return None
    recipe = FitOptions(**flags).non_defaults()
    chosen = {"model": subject.model, **subject.flags, **recipe, **change}
    if chosen.get("sharding") == "none" and not chosen.get("world_size"):
        del chosen["sharding"]
    if "max_tokens" in change:  # smaller batches are accumulated, so that a step keeps its size
        chosen["accumulation"] = flags["accumulation"] * ceil_div(cap, change["max_tokens"])
    if "max_tokens" in change and "shape" in chosen:  # one shape has no budget, so it gets one row
        chosen["shape"] = re.sub(r"^\s*\d+", "1", chosen["shape"])
        del chosen["max_tokens"]
    folder = [shell_word(chosen.pop("path"))] if "path" in chosen else []
    quoted = {k: v if isinstance(v, bool) else shell_word(str(v)) for k, v in chosen.items()}
    return " ".join(["dataprep fit", *folder, remedies.as_flags(quoted)])


def _split(checker: FitChecker, workload: Workload) -> Json | None:
    """The prediction for the same GPUs with the model split over them, in one process."""
    if checker.recipe.world_size == 1:
        return None
    split = checker.changed({"sharding": "split"})
    worst = split.assess(workload.shapes)
    timelines = checker.predictor.timelines(split.recipe, worst.shape.rows == 1)
    peaks = [timeline.replay(worst.shape).allocated for timeline in timelines]
    return {"verdict": worst.verdict, "allocated_bytes": peaks}
