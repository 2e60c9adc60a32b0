"""Compute a reference model's log-probabilities in pieces, for `precompute_ref_log_probs`."""

from collections.abc import Callable
from typing import Any

from dataprep.training.limiting.batches import take_apart
from dataprep.training.limiting.cutting import Cap, Cutter, Group, cut_on_every_rank, pass_cost
from dataprep.training.limiting.predictions import map_tensors, restore_rows
from dataprep.training.limiting.trainers import TrainerFacts, refuse_what_cannot_be_cut


def compute_ref_log_probs(
    trainer: Any, max_tokens: int | None, method: Callable[..., Any], *args: Any
) -> Any:
    """Wraps the method of that name, whose last argument is a batch. This may run within the
    trainer's constructor, before a budget has been chosen. Each piece is then within the cost of
    its batch's longest row."""
    refuse_what_cannot_be_cut(trainer)
    facts = TrainerFacts.of(trainer)
    batch = take_apart(args[-1], facts)
    if max_tokens is None:
        max_tokens = facts.sequences * max(row.length for row in batch.rows)
    cutter = Cutter(Cap(max_tokens, facts), pass_cost(trainer, max_tokens))
    [(pieces, missing)] = cut_on_every_rank(trainer, cutter, [(Group([batch]), batch.rows)])
    results = [method(*args[:-1], piece.inputs()) for piece in pieces]
    for _ in range(missing):
        method(*args[:-1], pieces[-1].inputs())

    def in_order(*tensors: Any) -> Any:
        return restore_rows(list(zip(pieces, tensors, strict=True)))

    return map_tensors(in_order, *results)
