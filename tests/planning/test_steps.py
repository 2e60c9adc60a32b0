from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep import DataprepError
from dataprep.options import BatchOptions
from dataprep.planning.plan import BatchPlan, budget_for
from dataprep.planning.shapes import BatchShape
from dataprep.planning.step_cutting import Bound, best_cut
from tests.planning.test_plan import MAX_LEN, lognormal, plan_of, shape_of


def steps_of(epoch):
    return [[epoch[index] for index in range(*edges)] for edges in pairwise(epoch.step_edges)]


def trained(step):
    return sorted(row for batch in step if not batch.is_filler for row in batch.examples)


@settings(max_examples=300)
@given(
    pairs=st.lists(
        st.tuples(st.integers(1, MAX_LEN), st.integers(1, MAX_LEN)), min_size=1, max_size=50
    ),
    mode=st.sampled_from(["causal", "packed", "seq2seq"]),
    size=st.integers(1, 20),
    max_tokens=st.none() | st.integers(2 * MAX_LEN, 900),
    batch_size=st.none() | st.integers(1, 9),
    multiple=st.sampled_from([1, 8, 64]),
    ranks=st.integers(1, 4),
    accumulation=st.integers(1, 4),
    seed=st.integers(0, 9),
)
def test_steps_are_plain_random_batches_under_the_reported_worst(
    pairs, mode, size, max_tokens, batch_size, multiple, ranks, accumulation, seed
):
    lengths, targets = np.array(pairs, np.int32).T
    targets = targets if mode == "seq2seq" else None
    options = BatchOptions(
        max_tokens=max_tokens,
        batch_size=batch_size,
        rows_per_step=size,
        pad_to_multiple_of=multiple,
        pack=mode == "packed",
        world_size=ranks,
        seed=seed,
    )
    budget = budget_for(options, MAX_LEN, MAX_LEN if mode == "seq2seq" else None)
    plan = BatchPlan(
        {"train": (lengths, targets), "validation": (lengths, targets)}, options, budget
    )
    worst, figures = plan.train.shapes.worst, plan.to_dict()
    assert plan.worst_batch.tokens == worst.tokens <= budget.max_tokens

    def shape(batch):
        own = shape_of(batch.rows, lengths, targets, multiple)
        return BatchShape(own.rows, *map(max, (own.length, own.target_length), batch.pad_to))

    fixed, run = plan.train.fixed_accumulation(seed, 3, accumulation, True), []
    for number in range(3):
        order = np.random.default_rng([seed, number]).permutation(len(pairs)).tolist()
        plain = [sorted(order[at : at + size]) for at in range(0, len(order), size)]
        assert figures["steps_per_epoch"] == len(plain)
        free, of_trainer = (steps_of(plan.train.epoch(seed, number, n)) for n in (1, fixed))
        assert [*map(trained, free)] == [*map(trained, of_trainer)] == plain
        assert all(len(step) == fixed * ranks for step in of_trainer[:-1])
        assert len(of_trainer[-1]) == min(fixed, -(-len(plain[-1]) // ranks)) * ranks
        for step in free + of_trainer:
            assert len(step) % ranks == 0
            for each in map(shape, step):
                assert each.rows * each.length <= worst.rows * worst.length
                assert each.rows * each.target_length <= worst.rows * worst.target_length
                assert each.length <= worst.length
                assert each.rows <= (batch_size or size)
        assert ranks > 1 or not any(batch.is_filler for step in free for batch in step)
        run += free
    assert shape(run[0][0]) == worst
    assert {shape(batch).length for step in run[:2] for batch in step[:ranks]} == {worst.length}
    first = [batch for step in run[: len(plain)] for batch in step]
    real = lengths.sum() + (0 if targets is None else targets.sum())
    assert figures["batches"] == len(first)
    assert figures["padding_fraction"] == pytest.approx(
        1 - real / sum(shape(b).tokens for b in first)
    )


@given(st.lists(st.integers(1, 50), min_size=3, max_size=9), st.integers(0, 2))
def test_a_step_is_cut_with_the_least_padding(lengths, spare):
    lengths, bound = np.array(sorted(lengths, reverse=True)), Bound(BatchShape(3, 50), 6)

    def cost(edges):
        batches = [(end - start, lengths[start]) for start, end in pairwise(edges)]
        fits = all(rows * length <= 150 and rows <= 6 for rows, length in batches)
        return sum(rows * length for rows, length in batches) if fits else np.inf

    count = min(-(-len(lengths) // 3) + spare, len(lengths))
    cuts = combinations(range(1, len(lengths)), count - 1)
    least = min(cost([0, *inner, len(lengths)]) for inner in cuts)
    assert cost(best_cut(lengths, lengths * 0, bound, count, balance=False)) == least < np.inf


def test_packs_are_made_anew_in_each_epoch():
    plan = plan_of(lognormal(400), 1024, max_tokens=2048, pack=True, rows_per_step=16)
    packs = [
        {frozenset(row) for batch in plan.rows(epoch=epoch) for row in batch if len(row) > 1}
        for epoch in (0, 1)
    ]
    assert len(packs[0]) > 60
    assert not packs[0] & packs[1]


def test_a_long_run_allows_for_any_draw_and_a_short_one_for_its_own():
    lengths = np.r_[np.full(1000, 16), np.full(8, 512)].astype(np.int32)
    schedule = plan_of(lengths, 512, rows_per_step=8)._plan.train
    assert schedule.fixed_accumulation(0, 1, 1, True) <= 3
    assert schedule.fixed_accumulation(0, 10**6, 1, True) == 8


def test_a_budget_below_the_longest_source_and_target_is_refused():
    options = BatchOptions(max_tokens=120, rows_per_step=2)
    lengths = np.array([96, 8]), np.array([8, 96])
    with pytest.raises(DataprepError, match="Raise --max-tokens to at least 192"):
        BatchPlan({"train": lengths}, options, budget_for(options, MAX_LEN, MAX_LEN))


def test_an_unknown_split_is_named():
    with pytest.raises(DataprepError, match='no split "test"'):
        plan_of(lognormal(9)).rows("test")
